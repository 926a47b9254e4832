import contextlib

import psycopg
import pytest

from tests.support.project import Project
from tests.support.services import S3, Redis
from tests.support.unattended_run import run_unattended_chain

pytestmark = pytest.mark.postgresql


@pytest.mark.early
def test_a_night_passes_on_two_runners(install):
    for name in ("redis", "s3"):
        (install.folder / name).mkdir()
    with contextlib.ExitStack() as stack:
        redis, s3 = stack.enter_context(Redis(install.folder / "redis")), stack.enter_context(S3(install.folder / "s3"))
        install.env |= s3.new_bucket() | {
            "KANDEV_REDIS_URL": redis.url,
            "KANDEV_SECRET_KEY": "s" * 50,
            "KANDEV_AUDIO_KEY": "a" * 50,
            "KANDEV_WORKTREES": str(install.folder / "worktrees"),
        }
        runners = [install.sibling(name).work("runner") for name in ("first-runner", "second-runner")]

        def kill_and_restart():
            for runner in runners:
                runner.crash()
            # test_several_machines.py waits out a real lease.
            with psycopg.connect(install.env["KANDEV_DATABASE_URL"], autocommit=True) as database:
                database.execute("UPDATE kandev_runner_lease SET expires_at = now()")
            for runner in runners:
                runner.work("runner")

        run_unattended_chain(Project(install.start("--web-only")), kill_and_restart)
        install.cleanup.close(), install.stop()
