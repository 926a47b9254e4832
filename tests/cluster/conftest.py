"""Two web processes and two runners, each with a data folder of its own, on real PostgreSQL, Redis and S3."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.machine import living_processes
from tests.support.postgresql import Cluster
from tests.support.project import Project
from tests.support.server import Server
from tests.support.services import S3, Redis
from tests.support.waiting import wait_for


class Site:
    def __init__(self, folder, stack):
        for name in ("redis", "s3"):
            (folder / name).mkdir()
        self.postgresql = stack.enter_context(Cluster())
        self.redis = stack.enter_context(Redis(folder / "redis"))
        self.s3 = stack.enter_context(S3(folder / "s3"))
        self.database = self.postgresql.create_database()

        first = stack.enter_context(Server(folder, self.database))
        first.env |= self.s3.new_bucket()
        first.env |= {"KANDEV_REDIS_URL": self.redis.url, "KANDEV_SECRET_KEY": "s" * 50, "KANDEV_AUDIO_KEY": "a" * 50}
        self.webs = [first, first.sibling("second-web")]
        self.runners = [first.sibling("first-runner"), first.sibling("second-runner")]
        # All at once on an empty database, so they race to migrate it.
        with ThreadPoolExecutor() as pool:
            starts = [pool.submit(web.start, "--web-only") for web in self.webs]
            starts += [pool.submit(runner.work, "runner") for runner in self.runners]
            for start in starts:
                start.result()
        first.add_people()
        self.webs[1].tokens = first.tokens
        self.project = Project(first)

    def agent_log(self, prompt):
        """The agent's own lines about receiving this prompt."""
        return [line for line in self.project.log("prompt") if line["text"] == prompt]

    def runner_of(self, prompt):
        [line] = wait_for(lambda: self.agent_log(prompt), "the prompt to reach an agent")
        pid = living_processes()[line["pid"]]
        [runner] = [runner for runner in self.runners if pid in [process.pid for process in runner.family()]]
        return runner


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its tests put back whatever they stop."""
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("site"), stack)
