import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kandev_queue.policy import save_settings
from kandev_queue.status import read_receipt


def test_each_change_raises_the_generation_and_a_read_does_not(local):
    session, seen = local.session(), []
    changes = [
        lambda: session.add("A"),
        session.send,
        lambda: session.add("B"),
        lambda: session.do("auto_merge.set", enabled=True),
        lambda: session.do("cancel"),
        session.finish,
    ]
    for change in changes:
        change()
        seen.append(session.status()["queue_status_generation"])
        assert session.status()["queue_status_generation"] == seen[-1]
    assert seen == sorted(set(seen))


def test_a_status_of_any_size_is_deliverable_and_says_what_it_left_out(local):
    save_settings(max_per_session=0)
    texts = [f"{number} {'😀' * 499}" for number in range(450)]
    session = local.busy_session("😀" * 200_000, *texts)

    entries, offset = [], 0
    while offset is not None:
        status = session.do("get", offset=offset)
        assert len(json.dumps(status, ensure_ascii=False).encode()) < 2**20
        entries, offset = entries + status["entries"], status["next_offset"]
    assert len(session.status()["entries"]) < status["count"] == 451
    assert [entry["position"] for entry in entries] == list(range(1, 452))
    assert entries[0]["truncated"]
    assert session.do("get", entry_id=entries[0]["id"])["content"] == "😀" * 200_000


def test_a_receipt_follows_its_text_through_a_merge_and_a_transfer(local):
    session, other = local.busy_session("A"), local.busy_session()
    session.do("merge", entry_id=session.add("B", client_queue_id="kept")["id"])
    session.do("remove", entry_id=session.add("C", client_queue_id="removed")["id"])
    assert [read_receipt(session.identity, key)["state"] for key in ("kept", "removed")] == ["waiting", "removed"]
    session.transfer(other)
    other.run_dry()
    turn = {"session_id": other.identity.session_id, "generation": 2, "outcome": "completed"}
    assert read_receipt(session.identity, "kept")["turn"] == turn


@pytest.mark.parametrize("length", [1, 40])
def test_add_and_get_take_a_fixed_number_of_queries(local, length):
    def queries(call):
        with CaptureQueriesContext(connection) as captured:
            call()
        return sum(not query["sql"].startswith(("BEGIN", "COMMIT")) for query in captured)

    save_settings(max_per_session=100)
    session = local.busy_session(*["x"] * length)
    assert (queries(lambda: session.add("A", client_queue_id="key")), queries(session.status)) == (9, 6)
