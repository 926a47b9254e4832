"""Times the task page at 100 and 10,000 messages, and weighs it: `pytest -s tests/benchmarks/conversation.py`."""

import gzip
from statistics import median

from tests.browser.conftest import chromium, desktop, tabs  # noqa: F401
from tests.support.task_page import TaskPage

FILL = """
from kandev_sessions.models import Message, Session
answer = "`client.py` retried **twice**:\\n\\n```python\\nretry(charge, attempts=%d)\\n```\\n\\n- one\\n- two"
kinds = ["prompt", "thought", "tool", "tool", "answer"]
Message.objects.bulk_create(
    Message(session_id="{0}", kind=kinds[n % 5], text=answer % n, status="completed", revision=n + 1)
    for n in range({1})
)
Session.objects.filter(pk="{0}").update(message_revision={1})
"""
READY_AT = """() => new Promise(function look(done) {
    if (document.querySelector("#auto-run").ariaDisabled === null) done(performance.now());
    else requestAnimationFrame(() => look(done));
})"""


def milliseconds(page, session, server):
    """Time, and the server's CPU time, until the messages show and the socket has brought the queue."""
    page.goto("about:blank")
    cpu = sum(server.process.cpu_times()[:2])
    page.goto(f"/tasks/{session['task_id']}", wait_until="domcontentloaded")
    return page.evaluate(READY_AT), 1000 * (sum(server.process.cpu_times()[:2]) - cpu)


def test_opening_a_conversation(desktop, project):  # noqa: F811
    sessions = {count: project.session() for count in (100, 10_000)}
    for count, session in sessions.items():
        project.server.command("shell", "-c", FILL.format(session["session_id"], count))

    loaded = []
    desktop.on("response", lambda response: loaded.append(response))
    assert "attempts=9999" in TaskPage(desktop, sessions[10_000]).messages.inner_text()
    code = [each.body() for each in loaded if each.request.resource_type in ("script", "stylesheet")]
    packed = sum(len(gzip.compress(body)) for body in code)
    print(f"\nscript and style: {sum(map(len, code)) / 1000:.0f} KB, {packed / 1000:.0f} KB with gzip")

    rounds = [[milliseconds(desktop, each, project.server) for each in sessions.values()] for _ in range(15)]
    for index, what in enumerate(["until it is ready", "of the server's CPU"]):
        small, large = (median(each[index] for each in side) for side in zip(*rounds, strict=True))
        print(f"{what}: {small:.0f} ms at 100 messages, {large:.0f} ms at 10,000, {large / small:.2f} times")
