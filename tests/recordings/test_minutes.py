import asyncio
import collections
import contextlib
import itertools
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
from kandev_minutes.parts import Line, Point, points_in, size_of
from kandev_minutes.questions import POINTS, Malformed
from kandev_minutes.settlement import groups_to_compare, settled
from tests.support.forms import Tab
from tests.support.llama import llama_server
from tests.support.minutes import KEY, MINUTES, NOTHING, Endpoint, points, said, settles, work, written
from tests.support.races import Racer
from tests.support.recordings import SUBTITLES
from tests.support.sessions import recording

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


def lines_in(question):
    return question["messages"][1]["content"].splitlines()


def first_line_as_every_point(question):
    if settles(question):
        return said({"replaced": []})
    text = lines_in(question)[0].removeprefix("[1] ").removeprefix("Chair: ").split()[0]
    return said({key: [{"line": 1, "text": text}] for key in MINUTES})


@pytest.mark.both_databases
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


@pytest.mark.both_databases
def test_they_need_a_writer_and_a_finished_transcript(maker, url):
    assert (maker.post(url).json()["code"], Minutes.objects.count()) == ("NO_WRITER", 0)
    Writer.objects.create(url="http://127.0.0.1:1/v1", model="small")
    assert "finished transcript" in maker.post(f"{maker.opened('chair')}/minutes").text


@pytest.mark.both_databases
def test_words_go_only_where_the_button_said(maker, endpoint, url):
    assert maker.post(url, {"destination": "localhost:1"}).status_code == 409
    maker.post(url, {"destination": endpoint.host})
    with Endpoint() as another:
        Writer.objects.update(url=another.url)
        work()
    assert ("was changed" in maker.read(url)["failure"], endpoint.questions, another.questions) == (True, [], [])


@pytest.mark.both_databases
def test_a_long_meeting_is_done_in_parts_and_then_summed_up(maker, endpoint, long_url):
    endpoint.answer = first_line_as_every_point
    found = points(written(maker, long_url))
    *parts, last, _settling = map(lines_in, endpoint.questions)
    assert [int(line.split()[2]) for part in parts for line in part] == list(range(0, 3600, 90))
    assert (len(last), max(len("".join(part)) for part in parts) < 3 * 1024) == (len(parts), True)
    assert [point[0] for point in found] == ["summary", *["decision", "action"] * len(parts)]
    assert all(moment == int(text) for _, moment, text in found)


@pytest.mark.parametrize("refusal", [(400, {"error": {"code": "context_length_exceeded"}}), said("{", "length")])
@pytest.mark.both_databases
def test_a_part_that_the_model_finds_too_long_is_halved(maker, endpoint, url, refusal):
    usual = endpoint.answer
    endpoint.answer = lambda one: refusal if len(lines_in(one)) > 1 and not settles(one) else usual(one)
    assert written(maker, url)["state"] == "ready"
    assert [len(lines_in(question)) for question in endpoint.questions if not settles(question)] == [3, 1, 2, 1, 1]


@pytest.mark.both_databases
def test_an_endpoint_that_takes_no_schema_is_asked_without_from_then_on(maker, endpoint, long_url):
    plain = said(f"<think>{{so}}</think>Sure!\n```json\n{json.dumps(MINUTES | {'replaced': None})}\n```")
    endpoint.answer = lambda question: (400, {}) if "response_format" in question else plain
    assert len(written(maker, long_url)["items"]) == 3
    assert ["response_format" in question for question in endpoint.questions].count(True) == 1


@pytest.mark.both_databases
def test_every_schema_is_strict_and_has_no_bound_that_anthropic_refuses(maker, endpoint, long_url):
    written(maker, long_url)
    forms = [question["response_format"]["json_schema"] for question in endpoint.questions]
    assert {(form["name"], form["strict"]) for form in forms} == {("minutes", True), ("replacements", True)}
    assert ('"min' in json.dumps([form["schema"] for form in forms]), '"max' in json.dumps(forms)) == (False, False)


@pytest.mark.both_databases
def test_an_answer_of_another_form_fails_and_the_earlier_minutes_stay(maker, endpoint, url):
    before = written(maker, url)["items"]
    wrong = [
        {"minutes": MINUTES},
        {"summary": MINUTES["summary"], "Decisions": [], "actionItems": MINUTES["action_items"]},
        MINUTES | {"action_items": [{"line": 2, "task": "Cache the totals."}]},
        MINUTES | {"summary": {"points": ["Slow."]}},
        MINUTES | {"decisions": [["Ship."]]},
    ]
    for cause, answer in [*(("malformed", one) for one in wrong), ("empty", NOTHING)]:
        endpoint.answer = lambda question, answer=answer: said(answer)
        minutes = written(maker, url)
        assert (minutes["failure"], minutes["items"]) == (Minutes.Cause(cause).label, before)
    endpoint.answer = lambda question: said(MINUTES)
    assert written(maker, url)["state"] == "ready"


@pytest.mark.both_databases
def test_no_point_is_dropped_for_its_number_or_cut_for_its_length(maker, endpoint, url):
    texts = [*(f"Task {number}" for number in range(40)), " ".join(f"word{number}" for number in range(300))]
    endpoint.answer = lambda question: said(NOTHING | {"action_items": texts})
    assert " ".join(text for *_, text in points(written(maker, url))) == " ".join(texts)


@pytest.mark.parametrize("padding", [0, 500], ids=["in one question", "in several"])
@pytest.mark.both_databases
def test_a_decision_that_a_later_part_reverses_goes_beneath_that_one(maker, endpoint, long_url, padding):
    decided = {"0": "Ship on Friday.", "3510": "Do not ship on Friday."}

    def answer(question):
        lines = list(enumerate(lines_in(question), 1))
        if settles(question):
            found = [number for number, line in lines if "Friday" in line]
            pairs = [*itertools.pairwise(found), (2, 1), (1, 1), (1, 999)]
            return said({"replaced": [{"line": line, "by": by} for line, by in pairs]})
        decisions = [{"line": n, "text": decided[at]} for n, line in lines if (at := line.split()[2]) in decided]
        return said(NOTHING | {"decisions": decisions, "action_items": lines[0][1][:20] + "x" * padding})

    endpoint.answer = answer
    items = written(maker, long_url)["items"]
    [decision] = [item for item in items if item["kind"] == "decision"]
    assert (decision["text"], decision["replaces"]) == (decided["3510"], [{"text": decided["0"], "moment": 0}])
    asked = collections.Counter(map(settles, endpoint.questions))
    assert (len(items) - 1, asked[True] > 1) == (asked[False], bool(padding))
    assert "(00:58:30)\n  - In place of: Ship on Friday. (00:00:00)" in maker.get(f"{long_url}/export").text


POINT = st.builds(Point, st.none(), st.text("abc", min_size=1, max_size=3), st.sampled_from(["decision", "action"]))


@given(st.lists(POINT, max_size=9), st.dictionaries(st.integers(0, 8), st.integers(0, 8)), st.integers(24, 99))
def test_every_two_points_are_compared_and_no_verdict_loses_one(found, verdicts, room):
    groups = list(groups_to_compare(found, room))
    assert all(size_of(found[place] for place in group) <= room for group in groups)
    compared = {pair for group in groups for pair in itertools.combinations(group, 2)}
    assert compared == set(itertools.combinations(range(len(found)), 2))
    standing = settled(found, {line: by for line, by in verdicts.items() if line < by < len(found)})
    assert {one.text for point in standing for one in (point, *point.replaces)} == {point.text for point in found}


@pytest.mark.parametrize("kept", [2048, 2047, 1026, 1500])
@pytest.mark.both_databases
def test_a_question_that_was_cut_without_a_word_is_asked_again_in_parts(maker, endpoint, long_url, kept):
    Writer.objects.update(context_tokens=128_000)

    def cutting(question):
        words = question["messages"][1]["content"].split()
        read = [word for word in words[-kept:] if word.isdigit() and not settles(question)]
        return said(NOTHING | {"decisions": read, "replaced": []}, prompt_tokens=min(kept, len(words)))

    endpoint.answer = cutting
    assert [text for *_, text in points(written(maker, long_url))] == [str(at) for at in range(0, 3600, 90)]


@pytest.mark.parametrize(
    ("lines", "counted", "cut"),
    [
        ("word " * 1900, 2048, True),
        ("word " * 1900, 2300, False),
        ("a b", 2049, False),
        ("word " * 1000, 2048, False),
        ("我们周五发布" * 340, 2048, True),
        ("word " * 1900, 0, False),
        ("word " * 1900, None, False),
        ("достопримечательности " * 400, 700, False),
        ("我们周五发布" * 500, 1800, False),
        ("我们周五发布" * 500, 700, True),
    ],
    ids=itertools.count(),
)
def test_a_cut_is_told_from_a_thrifty_tokeniser(lines, counted, cut):
    assert transport.was_cut(lines, counted, 8192) == cut


@pytest.mark.parametrize("word", ["None", "none.", "N/A", "-", "No decisions were made.", "Nenhuma", "无", "沒有"])
def test_a_word_for_nothing_is_no_point(word):
    for nothing in (word, [word], [{"line": 1, "text": word}]):
        answer = {"summary": "None of it works.", "decisions": nothing, "action_items": ["No deploys on Friday."]}
        assert [one.text for one in points_in(json.dumps(answer), LINES)] == [
            "None of it works.",
            "No deploys on Friday.",
        ]


@pytest.mark.both_databases
def test_each_failure_is_named_and_the_key_never_comes_back(maker, endpoint, url, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    before, quoting = points(written(maker, url)), {"error": f"Incorrect API key: {KEY}"}
    answers = {"key": (401, quoting), "not_found": (404, quoting), "busy": (429, quoting), "refused": (307, quoting)}
    answers |= {"malformed": (200, quoting), "context": (413, quoting)}
    for cause, answer in [*answers.items(), ("malformed", said("No.")), ("malformed", said("x" * 2**20))]:
        endpoint.answer = lambda question, answer=answer: answer
        minutes = written(maker, url)
        assert (minutes["failure"], points(minutes)) == (Minutes.Cause(cause).label, before)
    endpoint.answer = lambda question: said(NOTHING | {"summary": f"Your key is {KEY}"})
    assert points(written(maker, url)) == [("summary", None, "Your key is …")]
    Writer.objects.update(url=endpoint.url.replace("http", "https"))
    assert "cannot be reached" in written(maker, url)["failure"]
    monkeypatch.setattr(transport, "ANSWER_SECONDS", 0)
    assert "too long" in written(maker, url)["failure"]
    assert caplog.records
    assert KEY not in repr([vars(record) for record in caplog.records])


@pytest.mark.both_databases
def test_a_second_attempt_pays_for_no_part_again(maker, endpoint, long_url):
    endpoint.answer = lambda one: (503, {}) if len(endpoint.questions) == 3 else first_line_as_every_point(one)
    assert [written(maker, long_url)["state"] for _ in range(2)] == ["failed", "ready"]
    assert [n for n, one in enumerate(endpoint.questions) if one in endpoint.questions[:n]] == [3]
    assert Minutes.objects.get().answers == {}


@pytest.mark.both_databases
def test_stop_hangs_up_on_the_model(maker, endpoint, url, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE", timedelta(seconds=0.06))
    over = threading.Event()
    endpoint.answer = lambda question: maker.post(f"{url}/stop") and over.wait()
    try:
        assert written(maker, url)["state"] == "none"
    finally:
        over.set()


@pytest.mark.both_databases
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


@pytest.mark.both_databases
def test_of_two_claims_at_once_one_gets_the_job(maker, endpoint, url):
    maker.post(url)
    slow = Racer(jobs.claim, '^UPDATE "kandev_minutes_minutes"')
    assert (bool(jobs.claim()), slow.result()) == (True, None)


@pytest.mark.both_databases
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


@given(st.dictionaries(KEYS, VALUES).map(lambda some: MINUTES | some), st.integers(0, 200))
def test_any_answer_gives_storable_points_at_real_moments(answer, cut):
    for text in (json.dumps(answer), json.dumps(answer)[cut:], json.dumps(answer)[:cut]):
        with contextlib.suppress(Malformed):
            for point in points_in(text, LINES):
                assert point.moment in (5, 9, None)
                assert point.text.encode().strip()
                assert "\0" not in point.text


@pytest.mark.slow
def test_real_llama_cpp_checks_the_key_and_writes_minutes(maker, url):
    with llama_server(KEY, 2048) as address:
        Writer.objects.create(url=f"{address}/v1", model="SmolLM2", api_key="wrong", context_tokens=2048)
        assert "refused the key" in written(maker, url)["failure"]
        Writer.objects.update(api_key=KEY)
        minutes = written(maker, url)
        assert minutes["state"] == "ready"
        assert set() < {item["moment"] for item in minutes["items"]} - {None} <= {1, 65.5, 120}
        with pytest.raises(transport.Failed, match="context"), ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, transport.Asker().ask(Writer.objects.get(), POINTS, "word " * 3000)).result()
