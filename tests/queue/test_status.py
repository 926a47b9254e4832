import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kandev_queue.policy import save_settings
from kandev_queue.status import read_receipt


def test_each_change_raises_the_generation_and_a_read_does_not(desk):
    line, seen = desk.line(), []
    changes = [
        lambda: line.add("A"),
        line.send,
        lambda: line.add("B"),
        lambda: line.do("auto_merge.set", enabled=True),
        lambda: line.do("cancel"),
        line.finish,
    ]
    for change in changes:
        change()
        seen.append(line.status()["queue_status_generation"])
        assert line.status()["queue_status_generation"] == seen[-1]
    assert seen == sorted(set(seen))


def test_a_status_of_any_size_is_deliverable_and_says_what_it_left_out(desk):
    save_settings(max_per_session=0)
    texts = [f"{number} {'😀' * 499}" for number in range(450)]
    line = desk.busy_line("😀" * 200_000, *texts)

    entries, offset = [], 0
    while offset is not None:
        status = line.do("get", offset=offset)
        assert len(json.dumps(status, ensure_ascii=False).encode()) < 2**20
        entries, offset = entries + status["entries"], status["next_offset"]
    assert len(line.status()["entries"]) < status["count"] == 451
    assert [entry["position"] for entry in entries] == list(range(1, 452))
    assert entries[0]["truncated"]
    assert line.do("get", entry_id=entries[0]["id"])["content"] == "😀" * 200_000


def test_a_receipt_follows_its_text_through_a_merge_and_a_transfer(desk):
    line, other = desk.busy_line("A"), desk.busy_line()
    line.do("merge", entry_id=line.add("B", client_queue_id="kept")["id"])
    line.do("remove", entry_id=line.add("C", client_queue_id="removed")["id"])
    assert [read_receipt(line.identity, key)["state"] for key in ("kept", "removed")] == ["waiting", "removed"]
    line.transfer(other)
    other.run_dry()
    turn = {"session_id": other.identity.session_id, "generation": 2, "outcome": "completed"}
    assert read_receipt(line.identity, "kept")["turn"] == turn


@pytest.mark.parametrize("length", [1, 40])
def test_add_and_get_take_a_fixed_number_of_queries(desk, length):
    def queries(call):
        with CaptureQueriesContext(connection) as captured:
            call()
        return sum(not query["sql"].startswith(("BEGIN", "COMMIT")) for query in captured)

    save_settings(max_per_session=100)
    line = desk.busy_line(*["x"] * length)
    assert (queries(lambda: line.add("A", client_queue_id="key")), queries(line.status)) == (11, 8)
