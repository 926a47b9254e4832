from datetime import timedelta

from django.utils import timezone

from kandev_queue.models import SavedPrompt, Turn
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Message
from tests.support.forms import Tab, browser_of

ROUTE = "/api/saved-prompts"


def read(user, line, part):
    identity = line.identity
    return browser_of(user).get(f"/conversations/{identity.session_id}/{identity.session_incarnation_id}/{part}")


def test_saved_prompts_are_their_owners_alone(api, admin, member):
    mine, theirs = api(member), api(admin)
    saved = mine.post(ROUTE, {"name": "/code review", "text": " Look closely.\n"}).json()
    assert (saved["name"], saved["text"]) == ("code-review", " Look closely.\n")
    assert theirs.get(ROUTE).json()["saved_prompts"] == []
    assert theirs.delete(f"{ROUTE}/{saved['id']}").status_code == 404
    page = f"/settings/prompts/{saved['id']}"
    assert browser_of(admin).get(page).status_code == browser_of(admin).post(f"{page}/delete").status_code == 404
    assert theirs.post(ROUTE, {"name": "code-review", "text": "Mine"}).status_code == 201

    Tab(browser_of(member), page).save(name="审查")
    assert mine.patch(f"{ROUTE}/{saved['id']}", {"text": "Look"}).json()["name"] == "审查"
    browser_of(member).post(f"{page}/delete")
    assert SavedPrompt.objects.get().owner == admin


def test_a_refused_saved_prompt_says_why(api, member):
    client = api(member)
    SavedPrompt.objects.bulk_create(SavedPrompt(owner=member, name=number, text="A") for number in range(99))
    for name, text, why in [
        ("/", "A", "a name"),
        ("a/b", "A", "a name"),
        ("a", " ", "some text"),
        ("7", "A", "another"),
    ]:
        assert why in client.post(ROUTE, {"name": name, "text": text}).json()["error"]
    last = client.post(ROUTE, {"name": "last", "text": "A"}).json()
    assert "the most" in client.post(ROUTE, {"name": "more", "text": "A"}).json()["error"]
    assert client.patch(f"{ROUTE}/{last['id']}", {"text": "B"}).status_code == 200


def test_up_recalls_ones_own_prompts_from_those_that_wait(local, admin, member, stranger):
    session = local.session()
    for text in ("one", "two", "one"):
        session.add(text)
    session.run_dry()
    session.do("auto_run.set", enabled=False)
    session.add("waiting")
    session.add("theirs", by=member)
    assert read(admin, session, "prompts").json() == {"prompts": ["waiting", "one", "two"]}
    assert read(stranger, session, "prompts").status_code == read(stranger, session, "progress").status_code == 404


def test_a_turn_shows_its_own_time_and_the_last_report_of_context(local, admin):
    session = local.busy_session("next")
    assert read(admin, session, "progress").json()["context"] is None
    with locked_queue(session.identity) as queue:
        queue.record(Message(kind="usage", turn_generation=1, data={"used": 5, "size": 10, "cost": None}))
    session.finish()
    assert read(admin, session, "progress").json() == {"turn_generation": None}
    session.send()
    Turn.objects.filter(generation=2).update(sent_at=timezone.now() - timedelta(hours=1))
    shown = read(admin, session, "progress").json()
    assert (shown["turn_generation"], shown["seconds"] // 600, shown["context"]) == (2, 6, {"used": 5, "size": 10})
