"""How the server's answers slow as it fills: `make bench`. Two real servers are asked in turn, in one run."""

import statistics
import time
import uuid

import pytest

from tests.support.client import Socket
from tests.support.project import Project
from tests.support.waiting import wait_for

ROUNDS = 30
SEED = """
from django.db import connection
from kandev_sessions.models import Session
step = Step.objects.first()
tasks = Task.objects.bulk_create(Task(workspace=step.workspace, step=step, title=str(n)) for n in range({count}))
Session.objects.bulk_create(Session(kind="agent", task=task, agent_id="shell", is_current=True) for task in tasks)
if connection.vendor == "postgresql":
    connection.cursor().execute("VACUUM ANALYZE")
print(*(session.pk for session in Session.objects.all()[:1000]))
"""


class Subject:
    """A server with this many sessions, and one more to add to."""

    def __init__(self, install, sessions):
        self.project = project = Project(install.start())
        self.session_ids = install.command("shell", "-v0", "-c", SEED.format(count=sessions)).split()
        self.session, self.socket, self.browser = project.session(), Socket(install), install.sign_in("admin")
        self.socket.queue("auto_run.set", self.session, enabled=False)
        self.socket.ask("session.subscribe", session_id=self.session["session_id"])

    def open_sockets(self, count):
        for session_id in self.session_ids[:count]:
            Socket(self.project.server, ping_interval=None).ask("session.subscribe", session_id=session_id)

    def add(self):
        self.socket.queue("cancel", self.session)
        return [timed(self.socket.add, self.session, "x" * 200, client_queue_id=uuid.uuid4().hex) for _ in range(10)]

    def page(self, route):
        return [timed(lambda: self.browser.get(self.project.server.url + route).raise_for_status())]

    def board(self):
        return self.page(f"/workspaces/{self.project.workspace['id']}")

    def session_list(self):
        return self.page("/sessions")


def timed(call, *arguments, **options):
    began = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - began)


def compare(title, measure, small, large, target, summary=statistics.median):
    samples = [], []
    for _ in range(ROUNDS):
        for subject, times in zip((small, large), samples, strict=True):
            times += measure(subject)
    before, after = map(summary, samples)
    verdict = "met" if after / before <= target else "MISSED"
    print(
        f"\n{title:52}{before:7.1f} ms{after:7.1f} ms{after / before:6.2f} times (at most {target}: {verdict})", end=""
    )


@pytest.fixture
def subject(pristine_install, tmp_path_factory, cluster, request):
    def make(sessions):
        install = pristine_install.copy(tmp_path_factory.mktemp("bench"), cluster)
        request.addfinalizer(install.__exit__)
        return Subject(install, sessions)

    if cluster:
        cluster.stop()
        cluster.start(fsync=True)
    return make


def test_more_sessions(subject):
    small, large = subject(1000), subject(10_000)
    for measure in (Subject.add, Subject.board, Subject.session_list):
        compare(f"1,000 to 10,000 sessions: {measure.__name__}", measure, small, large, 2)


def test_more_sockets(subject):
    small, large = subject(1000), subject(1000)
    small.open_sockets(100)
    large.open_sockets(1000)
    for measure in (Subject.add, Subject.board, Subject.session_list):
        compare(f"100 to 1,000 sockets: {measure.__name__}", measure, small, large, 2)


def test_streaming_agents(subject):
    idle, busy = subject(1), subject(1)
    for _ in range(16):
        session = busy.project.session()
        Socket(busy.project.server).ask("session.subscribe", session_id=session["session_id"])
        busy.project.add(session, "[stream done]")
    wait_for(lambda: len(busy.project.prompts()) == 16, "every agent to stream")
    compare(
        "0 to 16 streaming agents: add, p95", Subject.add, idle, busy, 5, lambda t: statistics.quantiles(t, n=20)[-1]
    )
