import asyncio
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from kandev_minutes import endpoint as transport
from kandev_minutes import jobs
from kandev_minutes.models import Item, Minutes, Writer
from kandev_minutes.parts import Line, Point, points_in
from kandev_minutes.writing import write
from kandev_sessions.models import Session
from kandev_tasks.models import Task
from tests.support.forms import Tab
from tests.support.llama import llama_server
from tests.support.minutes import KEY, MINUTES, Endpoint, said
from tests.support.races import Racer
from tests.support.recordings import SUBTITLES
from tests.support.sessions import conversation, recording

LINES = [Line(5, "one"), Line(9, "two")]


@pytest.fixture
def endpoint(member):
    with Endpoint() as endpoint:
        Writer.objects.create(url=endpoint.url, model="small", api_key=KEY, context_tokens=2048)
        yield endpoint


@pytest.fixture
def url(maker):
    return f"{maker.imported(SUBTITLES, title='Budget')}/minutes"


@pytest.fixture
def long_url(member):
    """Forty passages, each of which begins with its moment."""
    segments = [(at, at + 50, f"{at} " + "words " * 90) for at in range(0, 3600, 90)]
    return f"/api/sessions/{recording(member, {'1:Chair': segments}).pk}/minutes"


def work():
    job = jobs.claim()
    # On a thread, since a browser test before this one may have left an event loop running here.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, write(job)).result()


def written(caller, url):
    assert caller.post(url).status_code == 202
    work()
    return caller.read(url)


def points(minutes):
    return [(item["kind"], item["moment"], item["text"]) for item in minutes["items"]]


def lines_in(question):
    return question["messages"][1]["content"].splitlines()


def first_line_as_every_point(question):
    text = lines_in(question)[0].removeprefix("[1] ").removeprefix("Chair: ").split()[0]
    return said({key: [{"line": 1, "text": text}] for key in MINUTES})


def test_minutes_are_written_when_asked_and_link_only_to_real_moments(maker, other, endpoint, url):
    assert (maker.read(url)["state"], jobs.claim(), endpoint.questions) == ("none", None, [])
    assert [other.get(url).status_code, other.post(url).status_code] == [404, 404]
    maker.post(url)
    minutes = written(maker, url)
    assert minutes == minutes | {"state": "ready", "model": "small", "destination": endpoint.host}
    assert points(minutes) == [
        ("summary", 1, "The budget page <b>is</b> slow."),
        ("decision", None, "Nothing is private."),
        ("action", 65.5, "Cache the totals."),
    ]
    [question] = endpoint.questions
    assert (set(question), endpoint.keys) == ({"model", "messages", "response_format"}, {f"Bearer {KEY}"})
    assert lines_in(question)[1] == "[2] Guest: Let us cache the totals."
    assert "- The budget page \\<b\\>is\\</b\\> slow. (00:00:01)" in maker.get(f"{url}/export").text
    assert [maker.read(f"/api/sessions?{name}=totals")["total"] for name in ("q", "words")] == [0, 0]


def test_they_need_a_writer_and_a_finished_transcript(maker, url):
    assert (maker.post(url).json()["code"], Minutes.objects.count()) == ("NO_WRITER", 0)
    Writer.objects.create(url="http://127.0.0.1:1/v1", model="small")
    assert "finished transcript" in maker.post(f"{maker.opened('chair')}/minutes").text


def test_words_go_only_where_the_button_said(maker, endpoint, url):
    assert maker.post(url, {"destination": "localhost:1"}).status_code == 409
    maker.post(url, {"destination": endpoint.host})
    with Endpoint() as another:
        Writer.objects.update(url=another.url)
        work()
    assert ("was changed" in maker.read(url)["failure"], endpoint.questions, another.questions) == (True, [], [])


def test_a_long_meeting_is_done_in_parts_and_then_summed_up(maker, endpoint, long_url):
    endpoint.answer = first_line_as_every_point
    found = points(written(maker, long_url))
    *parts, last = map(lines_in, endpoint.questions)
    assert [int(line.split()[2]) for part in parts for line in part] == list(range(0, 3600, 90))
    assert (len(last), max(len("".join(part)) for part in parts) < 3 * 1024) == (len(parts), True)
    assert [point[0] for point in found] == ["summary", *["decision", "action"] * len(parts)]
    assert all(moment == int(text) for _, moment, text in found)


@pytest.mark.parametrize("refusal", [(400, {"error": {"code": "context_length_exceeded"}}), said("{", "length")])
def test_a_part_that_the_model_finds_too_long_is_halved(maker, endpoint, url, refusal):
    endpoint.answer = lambda question: refusal if len(lines_in(question)) > 1 else said(MINUTES)
    assert written(maker, url)["state"] == "ready"
    assert [len(lines_in(question)) for question in endpoint.questions] == [3, 1, 2, 1, 1]


def test_an_endpoint_that_takes_no_schema_is_asked_without(maker, endpoint, url):
    plain = said(f"<think>{{so}}</think>Sure!\n```json\n{json.dumps(MINUTES)}\n```")
    endpoint.answer = lambda question: (400, {}) if "response_format" in question else plain
    assert len(written(maker, url)["items"]) == 3


def test_each_failure_is_named_and_the_key_never_comes_back(maker, endpoint, url, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    before, quoting = points(written(maker, url)), {"error": f"Incorrect API key: {KEY}"}
    answers = {"key": (401, quoting), "not_found": (404, quoting), "busy": (429, quoting), "refused": (307, quoting)}
    answers |= {"malformed": (200, quoting), "context": (413, quoting)}
    for cause, answer in [*answers.items(), ("malformed", said("No.")), ("malformed", said("x" * 2**20))]:
        endpoint.answer = lambda question, answer=answer: answer
        minutes = written(maker, url)
        assert (minutes["failure"], points(minutes)) == (Minutes.Cause(cause).label, before)
    endpoint.answer = lambda question: said({"summary": f"Your key is {KEY}"})
    assert points(written(maker, url)) == [("summary", None, "Your key is …")]
    Writer.objects.update(url=endpoint.url.replace("http", "https"))
    assert "cannot be reached" in written(maker, url)["failure"]
    monkeypatch.setattr(transport, "ANSWER_SECONDS", 0)
    assert "too long" in written(maker, url)["failure"]
    assert caplog.records
    assert KEY not in repr([vars(record) for record in caplog.records])


def test_a_second_attempt_pays_for_no_part_again(maker, endpoint, long_url):
    endpoint.answer = lambda one: (503, {}) if len(endpoint.questions) == 3 else first_line_as_every_point(one)
    assert [written(maker, long_url)["state"] for _ in range(2)] == ["failed", "ready"]
    assert [n for n, one in enumerate(endpoint.questions) if one in endpoint.questions[:n]] == [3]
    assert Minutes.objects.get().answers == {}


def test_stop_hangs_up_on_the_model(maker, endpoint, url, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE", timedelta(seconds=0.06))
    over = threading.Event()
    endpoint.answer = lambda question: maker.post(f"{url}/stop") and over.wait()
    try:
        assert written(maker, url)["state"] == "none"
    finally:
        over.set()


def test_a_lost_lease_writes_nothing_and_crashes_end(maker, endpoint, url):
    maker.post(url)
    claimed = []
    for _ in range(3):
        claimed.append(jobs.claim())
        assert jobs.claim() is None
        Minutes.objects.update(due_at=timezone.now())
    with pytest.raises(jobs.LeaseLost):
        jobs.complete(claimed[0], "stale", [Point(1, "stale", "summary")])
    assert (jobs.claim(), Item.objects.count(), "kept stopping" in maker.read(url)["failure"]) == (None, 0, True)


def test_of_two_claims_at_once_one_gets_the_job(maker, endpoint, url):
    maker.post(url)
    slow = Racer(jobs.claim, '^UPDATE "kandev_minutes_minutes"')
    assert (bool(jobs.claim()), slow.result()) == (True, None)


def test_points_are_edited_added_and_removed(maker, endpoint, url):
    first, second, _ = (f"{url}/items/{item['id']}" for item in written(maker, url)["items"])
    assert maker.patch(first, {"text": " Mine "}).json()["edited"] is True
    assert maker.patch(first, {"text": "Late", "previous_text": "old"}).json()["code"] == "CHANGED_MEANWHILE"
    maker.delete(second)
    maker.post(f"{url}/items", {"kind": "decision", "text": "Ship."})
    assert [text for *_, text in points(maker.read(url))] == ["Mine", "Cache the totals.", "Ship."]
    maker.post(url)
    assert maker.patch(first, {"text": "Lost"}).status_code == 409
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


def test_an_admin_sets_the_writer_and_its_key_stays_with_its_server(client, admin, member):
    client.force_login(member)
    assert client.get("/settings/minutes").status_code == 403
    client.force_login(admin)

    def save(**fields):
        assert KEY not in Tab(client, "/settings/minutes").save(**fields).text + client.get("/settings/minutes").text
        return Writer.objects.values_list("url", "api_key").first()

    for bad in (
        "ftp://localhost",
        "http://me:pass@localhost",
        "localhost:1",
        "http://localhost:x",
        "http://localhost?k",
    ):
        assert save(url=bad, model="small", api_key=KEY) is None
    assert save(url="http://localhost:1/", model="small", api_key=f"{KEY}é") is None
    assert save(url="http://localhost:1/", model="small", api_key=f" {KEY} ") == ("http://localhost:1/v1", KEY)
    assert save(url="http://localhost:1/api/chat/completions") == ("http://localhost:1/api", KEY)
    assert save(url="http://localhost:2/v1") == ("http://localhost:2/v1", "")
    client.post("/settings/minutes/remove")
    assert not Writer.objects.exists()


KEYS = st.sampled_from([*MINUTES, "line", "text"])
LEAVES = st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=9)


@given(st.dictionaries(KEYS, VALUES), st.integers(0, 200))
def test_any_answer_gives_storable_points_at_real_moments(answer, cut):
    for text in (json.dumps(answer), json.dumps(answer)[cut:], json.dumps(answer)[:cut]):
        for point in points_in(text, LINES) or []:
            assert point.moment in (5, 9, None)
            assert point.text.encode().strip()
            assert "\0" not in point.text


@pytest.mark.one_database
@pytest.mark.slow
def test_real_llama_cpp_checks_the_key_and_writes_minutes(maker, url):
    with llama_server(KEY, 2048) as address:
        Writer.objects.create(url=f"{address}/v1", model="SmolLM2", api_key="wrong", context_tokens=2048)
        assert "refused the key" in written(maker, url)["failure"]
        Writer.objects.update(api_key=KEY)
        minutes = written(maker, url)
        assert minutes["state"] == "ready"
        assert set() < {item["moment"] for item in minutes["items"]} <= {1, 65.5, 120}
        with pytest.raises(transport.Failed, match="context"), ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, transport.ask(Writer.objects.get(), "word " * 3000)).result()
