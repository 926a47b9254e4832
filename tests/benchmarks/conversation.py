"""Times the task page at 100 and 10,000 messages, and weighs it: `pytest -s tests/benchmarks/conversation.py`."""

import gzip
import time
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


def milliseconds(page, session):
    """From asking for the page until its messages show and its socket has brought the queue."""
    page.goto("about:blank")
    start = time.perf_counter()
    page.goto(f"/tasks/{session['task_id']}")
    while not page.evaluate("document.querySelector('#auto-run').ariaDisabled === null"):
        pass
    return 1000 * (time.perf_counter() - start)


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

    rounds = [[milliseconds(desktop, session) for session in sessions.values()] for _ in range(15)]
    small, large = map(median, zip(*rounds, strict=True))
    print(f"100 messages: {small:.0f} ms, 10,000: {large:.0f} ms, {large / small:.2f} times")
