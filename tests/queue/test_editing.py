from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.core.errors import Invalid
from kandev_queue.admission import admit
from kandev_queue.errors import EntryNotFound, MergeDisabled, QueueChanged
from kandev_queue.models import Entry
from kandev_queue.policy import save_settings
from kandev_queue.prompts import Prompt, Sender


def test_update_changes_what_is_named_and_keeps_the_rest(desk):
    line, kept, added = desk.busy_line(), desk.stage("kept"), desk.stage("added")
    entry_id = line.add("A", attachments=[kept], entity_references=[{"ref": "pr:1"}])["id"]
    line.do("update", entry_id=entry_id, content="B")
    line.do("update", entry_id=entry_id, attachments=[added, kept])

    entry = line.do("get", entry_id=entry_id)
    assert (entry["content"], entry["metadata"]) == ("B", {"entity_references": [{"ref": "pr:1"}]})
    assert [file["name"] for file in entry["attachments"]] == ["added", "kept"]
    with pytest.raises(Invalid):
        line.do("update", entry_id=entry_id, content=" ", attachments=[])


def test_an_update_that_names_the_text_it_saw_never_writes_over_a_fold(desk):
    line = desk.busy_line("A")
    entry_id = line.id_of("A")
    line.do("auto_merge.set", enabled=True)
    line.add("B")
    with pytest.raises(QueueChanged):
        line.do("update", entry_id=entry_id, content="a", if_content="A")
    line.do("update", entry_id=entry_id, content="a\n\nB", if_content="A\n\nB")
    assert line.waiting() == ["a\n\nB"]


def test_only_the_sender_edits_but_any_participant_removes_reorders_and_sends(desk, member):
    line = desk.busy_line("A", "B", "C")
    a, b, c = map(line.id_of, "ABC")
    with pytest.raises(EntryNotFound):
        line.do("update", member, entry_id=a, content="mine now")
    line.do("remove", member, entry_id=a)
    line.do("reorder", member, ordered_ids=[c, b])
    line.do("send_now", member, scope="entry", entry_id=b)
    assert line.run_dry() == ["running", "B", "C"]


@pytest.mark.parametrize("action", ["update", "remove", "merge"])
def test_a_reserved_entry_and_another_sessions_entry_are_out_of_reach(desk, action):
    line = desk.line()
    for entry in (line.add("reserved"), desk.busy_line("A").add("foreign")):
        with pytest.raises(EntryNotFound):
            line.do(action, entry_id=entry["id"], content="changed")


class TestUndo:
    def test_entries_return_to_their_places_whatever_the_capacity_and_switches(self, desk):
        line = desk.paused_line("A")
        entry = line.add("B", attachments=[desk.stage()])
        line.add("C")
        line.do("remove", entry_id=entry["id"])
        cleared = line.do("cancel")
        line.add("D")
        save_settings(max_per_session=1, auto_merge_enabled=True)

        assert cleared["removed"] == 2
        assert line.do("restore", entry_ids=[*cleared["entry_ids"], entry["id"]]) == {"restored": 3}
        assert line.waiting() == ["A", "B", "C", "D"]
        assert line.do("get", entry_id=entry["id"]) | {"folded": False} == entry
        assert line.status("auto_run", "auto_merge_source") == (False, "global")

    def test_it_is_all_or_nothing_works_once_and_lasts_ten_minutes(self, desk):
        line = desk.busy_line("A", "B")
        old, recent = line.do("cancel")["entry_ids"]
        Entry.objects.filter(pk=old).update(removed_at=timezone.now() - timedelta(minutes=10))
        with pytest.raises(EntryNotFound):
            line.do("restore", entry_ids=[old, recent])
        line.do("restore", entry_ids=[recent])
        with pytest.raises(EntryNotFound):
            line.do("restore", entry_ids=[recent])
        assert line.waiting() == ["B"]

    def test_a_restored_entry_starts_on_an_idle_session(self, desk):
        line = desk.busy_line("A")
        cleared = line.do("cancel")
        line.finish()
        line.do("restore", entry_ids=cleared["entry_ids"])
        assert line.starting() == ["A"]


class TestMerge:
    def test_the_entry_above_survives(self, desk):
        line = desk.busy_line("A", "B", "C")
        a, b, _ = line.status()["entries"]
        assert line.do("merge", entry_id=b["id"]) == {"entry_id": a["id"]}
        assert line.waiting() == ["A\n\nB", "C"]
        assert line.status()["entries"][0]["queued_at"] == b["queued_at"]

    def test_two_prompts_from_one_agent_merge(self, desk):
        line = desk.busy_line()
        entries = [admit(line.identity, Prompt(Sender.agent(task), task)) for task in "XYY"]
        with pytest.raises(Invalid):
            line.do("merge", entry_id=entries[1]["id"])
        line.do("merge", entry_id=entries[2]["id"])
        assert line.waiting() == ["X", "Y\n\nY"]

    def test_refusals(self, desk, member):
        long = "x" * 200_000
        line = desk.busy_line("A", "B", long)
        for by, content in [(desk.user, "A"), (member, "B"), (desk.user, long)]:
            with pytest.raises(Invalid):
                line.do("merge", by, entry_id=line.id_of(content))
        save_settings(merge_enabled=False)
        with pytest.raises(MergeDisabled):
            line.do("merge", entry_id=line.id_of("B"))
        assert line.waiting() == ["A", "B", long]


def test_reorder_takes_exactly_the_visible_set(desk):
    line = desk.line()
    reserved, a, b = (line.add(content)["id"] for content in "RAB")
    for ids in ([a], [a, a], [b, a, a], [reserved, b, a], [b, "unknown"]):
        with pytest.raises(QueueChanged):
            line.do("reorder", ordered_ids=ids)
    assert line.do("reorder", ordered_ids=[b, a]) == {"reordered": 2}
    assert line.run_dry() == ["R", "B", "A"]
