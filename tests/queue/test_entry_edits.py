from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.core.errors import Invalid
from kandev_queue.admission import admit
from kandev_queue.errors import EntryNotFound, MergeDisabled, QueueChanged
from kandev_queue.models import Entry
from kandev_queue.policy import save_settings
from kandev_queue.prompts import Prompt, Sender


def test_update_changes_what_is_named_and_keeps_the_rest(local):
    session, kept, added = local.busy_session(), local.stage("kept"), local.stage("added")
    entry_id = session.add("A", attachments=[kept], entity_references=[{"ref": "pr:1"}])["id"]
    session.do("update", entry_id=entry_id, content="B")
    session.do("update", entry_id=entry_id, attachments=[added, kept])

    entry = session.do("get", entry_id=entry_id)
    assert (entry["content"], entry["metadata"]) == ("B", {"entity_references": [{"ref": "pr:1"}]})
    assert [file["name"] for file in entry["attachments"]] == ["added", "kept"]
    with pytest.raises(Invalid):
        session.do("update", entry_id=entry_id, content=" ", attachments=[])


def test_an_update_that_names_the_text_it_saw_never_writes_over_a_fold(local):
    session = local.busy_session("A")
    entry_id = session.id_of("A")
    session.do("auto_merge.set", enabled=True)
    session.add("B")
    with pytest.raises(QueueChanged):
        session.do("update", entry_id=entry_id, content="a", if_content="A")
    session.do("update", entry_id=entry_id, content="a\n\nB", if_content="A\n\nB")
    assert session.waiting() == ["a\n\nB"]


def test_only_the_sender_edits_but_any_participant_removes_reorders_and_sends(local, member):
    session = local.busy_session("A", "B", "C")
    a, b, c = map(session.id_of, "ABC")
    with pytest.raises(EntryNotFound):
        session.do("update", member, entry_id=a, content="mine now")
    session.do("remove", member, entry_id=a)
    session.do("reorder", member, ordered_ids=[c, b])
    session.do("send_now", member, scope="entry", entry_id=b)
    assert session.run_dry() == ["running", "B", "C"]


@pytest.mark.parametrize("action", ["update", "remove", "merge"])
def test_a_reserved_entry_and_another_sessions_entry_are_out_of_reach(local, action):
    session = local.session()
    for entry in (session.add("reserved"), local.busy_session("A").add("foreign")):
        with pytest.raises(EntryNotFound):
            session.do(action, entry_id=entry["id"], content="changed")


class TestUndo:
    def test_entries_return_to_their_places_whatever_the_capacity_and_switches(self, local):
        session = local.paused_session("A")
        entry = session.add("B", attachments=[local.stage()])
        session.add("C")
        session.do("remove", entry_id=entry["id"])
        cleared = session.do("cancel")
        session.add("D")
        save_settings(max_per_session=1, auto_merge_enabled=True)

        assert cleared["removed"] == 2
        assert session.do("restore", entry_ids=[*cleared["entry_ids"], entry["id"]]) == {"restored": 3}
        assert session.waiting() == ["A", "B", "C", "D"]
        assert session.do("get", entry_id=entry["id"]) | {"folded": False} == entry
        assert session.status("auto_run", "auto_merge_source") == (False, "global")

    def test_it_is_all_or_nothing_works_once_and_lasts_ten_minutes(self, local):
        session = local.busy_session("A", "B")
        old, recent = session.do("cancel")["entry_ids"]
        Entry.objects.filter(pk=old).update(removed_at=timezone.now() - timedelta(minutes=10))
        with pytest.raises(EntryNotFound):
            session.do("restore", entry_ids=[old, recent])
        session.do("restore", entry_ids=[recent])
        with pytest.raises(EntryNotFound):
            session.do("restore", entry_ids=[recent])
        assert session.waiting() == ["B"]

    def test_a_restored_entry_starts_on_an_idle_session(self, local):
        session = local.busy_session("A")
        cleared = session.do("cancel")
        session.finish()
        session.do("restore", entry_ids=cleared["entry_ids"])
        assert session.starting() == ["A"]


class TestMerge:
    def test_the_entry_above_survives(self, local):
        session = local.busy_session("A", "B", "C")
        a, b, _ = session.status()["entries"]
        assert session.do("merge", entry_id=b["id"]) == {"entry_id": a["id"]}
        assert session.waiting() == ["A\n\nB", "C"]
        assert session.status()["entries"][0]["queued_at"] == b["queued_at"]

    def test_two_prompts_from_one_agent_merge(self, local):
        session = local.busy_session()
        entries = [admit(session.identity, Prompt(Sender.agent(task), task)) for task in "XYY"]
        with pytest.raises(Invalid):
            session.do("merge", entry_id=entries[1]["id"])
        session.do("merge", entry_id=entries[2]["id"])
        assert session.waiting() == ["X", "Y\n\nY"]

    def test_refusals(self, local, member):
        long = "x" * 200_000
        session = local.busy_session("A", "B", long)
        for by, content in [(local.user, "A"), (member, "B"), (local.user, long)]:
            with pytest.raises(Invalid):
                session.do("merge", by, entry_id=session.id_of(content))
        save_settings(merge_enabled=False)
        with pytest.raises(MergeDisabled):
            session.do("merge", entry_id=session.id_of("B"))
        assert session.waiting() == ["A", "B", long]


def test_reorder_takes_exactly_the_visible_set(local):
    session = local.session()
    reserved, a, b = (session.add(content)["id"] for content in "RAB")
    for ids in ([a], [a, a], [b, a, a], [reserved, b, a], [b, "unknown"]):
        with pytest.raises(QueueChanged):
            session.do("reorder", ordered_ids=ids)
    assert session.do("reorder", ordered_ids=[b, a]) == {"reordered": 2}
    assert session.run_dry() == ["R", "B", "A"]
