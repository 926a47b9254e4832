"""People's work in the minutes: their points and their tasks."""

import pytest

from kandev_minutes import jobs
from kandev_minutes.models import Item, Writer
from kandev_minutes.parts import Point
from kandev_minutes.succession import merged_items
from kandev_sessions.models import Session
from kandev_tasks.models import Task
from tests.support.minutes import KEY, NOTHING, Endpoint, points, said, work, written
from tests.support.races import Racer
from tests.support.recordings import SUBTITLES
from tests.support.sessions import conversation


@pytest.fixture
def endpoint(member):
    with Endpoint() as endpoint:
        Writer.objects.create(url=endpoint.url, model="small", api_key=KEY, context_tokens=2048)
        yield endpoint


@pytest.fixture
def url(maker):
    return f"{maker.imported(SUBTITLES, title='Budget')}/minutes"


def test_points_are_edited_added_and_removed(maker, endpoint, url):
    first, second, _ = (f"{url}/items/{item['id']}" for item in written(maker, url)["items"])
    assert maker.patch(first, {"text": " Mine "}).json()["edited"] is True
    assert maker.patch(first, {"text": "Late", "previous_text": "old"}).json()["code"] == "CHANGED_MEANWHILE"
    maker.delete(second)
    maker.post(f"{url}/items", {"kind": "decision", "text": "Ship."})
    assert [text for *_, text in points(maker.read(url))] == ["Mine", "Cache the totals.", "Ship."]
    maker.post(url)
    maker.delete(url.removesuffix("/minutes"))
    assert (jobs.claim(), Item.objects.count()) == (None, 0)


def test_an_action_item_becomes_one_task_and_starts_nothing(maker, member, stranger, endpoint, url):
    own, foreign = (conversation(user).task.workspace for user in (member, stranger))
    own.steps.update(agent_id="shell", prompt="true")
    route = f"{url}/items/{written(maker, url)['items'][2]['id']}/task"
    assert maker.post(route, {"workspace_id": foreign.pk}).status_code == 404
    first = Racer(lambda: maker.post(route, {"workspace_id": own.pk}), '^UPDATE "kandev_minutes_item"')
    second = Racer(lambda: maker.post(route, {"workspace_id": own.pk}))
    assert second.blocks()
    assert first.result().json() == second.result().json()
    task = Task.objects.get(title="Cache the totals.")
    assert task.description.endswith("?t=65.50\n\n> [00:01:05] Guest: Let us cache the totals.")
    assert ("a model wrote" in task.description, Session.objects.filter(task=task).exists()) == (True, False)


def actions(*entries):
    return lambda question: said(NOTHING | {"action_items": [{"line": line, "text": text} for line, text in entries]})


@pytest.mark.parametrize(
    ("again", "with_task"),
    [
        ([(2, "Cache the totals.")], "Cache the totals."),
        ([(2, "Time the slow page."), (2, "Guest adds caching for totals.")], "Guest adds caching for totals."),
        ([(1, "Cache the totals"), (3, "Keep it private.")], "Cache the totals"),
        ([(2, "Time the page.")], "Cache the totals."),
    ],
    ids=["the same", "reworded", "on another passage", "left out"],
)
def test_an_action_item_keeps_its_task_when_the_minutes_are_written_again(
    maker, member, endpoint, url, again, with_task
):
    body = {"workspace_id": conversation(member).task.workspace_id}
    endpoint.answer = actions((2, "Cache the totals."), (2, "Time the page."))
    task = maker.post(f"{url}/items/{written(maker, url)['items'][0]['id']}/task", body).json()
    endpoint.answer = actions(*again)
    assert {text for *_, text in points(written(maker, url))} == {with_task, *(text for _, text in again)}
    item = Item.objects.exclude(task=None).get()
    assert (item.text, maker.post(f"{url}/items/{item.pk}/task", body).json()) == (with_task, task)


BUDGET = "Ana sends the budget to finance"


@pytest.mark.parametrize(
    ("old", "new", "with_task"),
    [
        (BUDGET, [(10, "Bob books the venue"), (14, "Ana is to send finance the budget")], 1),
        (BUDGET, [(10, "Bob sends the budget to legal"), (14, "Ana is to send finance the budget")], 1),
        (BUDGET, [(10, "Bob books the venue")], None),
        (BUDGET, [(10, "Bob sends the invitations")], None),
        (BUDGET, [(900, f"{BUDGET.lower()}.")], 0),
        (BUDGET, [(900, BUDGET), (10, BUDGET)], 1),
        ("Ana reviews the Q3 budget", [(900, "Bob reviews the Q4 budget")], None),
        ("Ana reviews the Q3 budget", [(900, "Bob reviews the Q3 budget")], None),
        ("Ana reviews the Q3 budget", [(10, "Ana reviews the Q4 budget")], None),
        ("安娜把预算发给财务", [(10, "鲍勃预订场地"), (14, "安娜要给财务发送预算")], 1),
        ("安娜把预算发给财务", [(10, "鲍勃预订场地")], None),
    ],
)
def test_a_task_passes_only_to_the_same_point(old, new, with_task):
    items = merged_items(
        [Item(pk=1, kind="action", text=old, moment=10, task_id=7)], [Point(*one, "action") for one in new]
    )
    assert [(one.moment, one.text) for one in items if one.task_id] == [
        (10, old) if with_task is None else new[with_task]
    ]


def test_peoples_points_outlast_writing_again_even_those_made_meanwhile(maker, endpoint, url):
    action = written(maker, url)["items"][2]
    maker.post(f"{url}/items", {"kind": "decision", "text": "Ship."})
    maker.post(url)
    maker.patch(f"{url}/items/{action['id']}", {"text": "Guest, by May."})
    work()
    items = [(one["text"], one["edited"], one["replaces"]) for one in maker.read(url)["items"][2:]]
    assert items == [("Guest, by May.", True, [{"text": "Cache the totals.", "moment": 65.5}]), ("Ship.", True, [])]
    assert [text for *_, text in points(written(maker, url))[2:]] == ["Guest, by May.", "Ship."]


def test_a_button_on_an_older_page_replaces_and_deletes_nothing(maker, endpoint, url):
    none, seen = maker.read(url), written(maker, url)
    item = f"{url}/items/{seen['items'][0]['id']}"
    maker.patch(item, {"text": "A colleague's."})
    now = maker.read(url)
    refused = [
        *(maker.post(url, {"if_version": one["version"]}) for one in (none, seen)),
        maker.delete(f"{url}?if_version={seen['version']}"),
        maker.delete(f"{item}?if_version={seen['items'][0]['version']}"),
    ]
    assert ({answer.json()["code"] for answer in refused}, maker.read(url)) == ({"CHANGED_MEANWHILE"}, now)
    assert maker.post(url, {"if_version": now["version"]}).status_code == 202
    assert maker.delete(f"{item}?if_version={now['items'][0]['version']}").status_code == 204


def test_a_point_that_is_sent_twice_is_added_once(maker, endpoint, url):
    written(maker, url)
    point = {"kind": "decision", "text": "Ship.", "request_id": "one"}
    first = Racer(lambda: maker.post(f"{url}/items", point), '^INSERT INTO "kandev_minutes_item"')
    second = Racer(lambda: maker.post(f"{url}/items", point))
    assert second.blocks()
    assert first.result().json() == second.result().json()
    maker.post(f"{url}/items", point | {"text": "Ship soon."})
    assert [text for *_, text in points(maker.read(url))[3:]] == ["Ship.", "Ship soon."]
