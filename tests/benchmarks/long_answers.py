"""The server's peak memory while it shows 50 turns of 2 MB. Run it with `pytest -s`."""

import re
import time

import pytest

from tests.support.memory import Growth
from tests.support.project import Project
from tests.support.variants import variant

CHANGES = {
    "as it is": "",
    "without mallopt": "from kandev.server import memory; memory.tune_allocator = lambda: None",
    "without collecting by size": "from kandev.server import memory; memory.GROWTH_BYTES = 2**60",
}
FILL = """
from kandev_sessions.messages import save_messages
from kandev_sessions.models import Message, Session
session = Session.objects.get(pk="%s")
# With one emoji in it, Python holds a text at four bytes a character.
answer = "🙂" + ("word " * 199 + "done\\n") * 2000
for turn in range(50):
    save_messages(session, [Message(kind="prompt", text="More"), Message(kind="answer", text=answer)])
"""


@pytest.mark.parametrize("tuning", CHANGES)
def test_long_answers(install, tuning):
    print(f"\n{tuning}")
    install.cold, install.program = True, variant(install.folder / "kandev", CHANGES[tuning])
    server = install.start()
    project, browser = Project(server), server.sign_in("admin")
    session = project.session()
    # A turn first, so that all that agents need is loaded.
    project.add(session, "Hello")
    project.until(session)
    server.command("shell", "-c", FILL % session["session_id"])
    api = f"/api/sessions/{session['session_id']}"

    def get(route):
        response = browser.get(server.url + route)
        response.raise_for_status()
        return response

    def every_page():
        query = ""
        while query is not None:
            yield (page := get(f"/sessions/{session['session_id']}{query}"))
            query = next(iter(re.findall(r'href="([^"]+)">Read on', page.text)), None)

    def every_message():
        page = {"cursor": 0, "more": True}
        while page["more"]:
            yield (response := get(f"{api}/messages?after={page['cursor']}"))
            page = response.json()

    readers = {
        "the task page": map(get, [f"/tasks/{session['task_id']}"]),
        "the session page, to its end": every_page(),
        "messages, to their end": every_message(),
        "the transcript": map(get, [f"{api}/transcript"]),
        "two exports": map(get, [f"{api}/export/{kind}" for kind in ("md", "vtt")]),
    }
    for name, responses in readers.items():
        growth, began = Growth(server.process), time.monotonic()
        sizes = [len(response.content) / 1e6 for response in responses]
        peak, seconds = (growth.before + growth.peak) * 2**20 / 1e6, time.monotonic() - began
        print(f"{name}: {len(sizes)} answers of up to {max(sizes):.1f} MB in {seconds:.1f} s, peak {peak:.0f} MB")
