"""An action does what its sender was shown, or nothing."""

import pytest

from kandev_queue.errors import QueueChanged, QueueFull
from kandev_queue.models import Turn
from kandev_queue.policy import save_settings
from kandev_queue.queues import locked_queue
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from kandev_workflow.retries import PASSING_FAULT
from kandev_workflow.turn_end import finish_turn
from tests.support.queues import every_row


def run(line):
    before = len(line.sent())
    return line.run_dry()[before:]


def refused(line, name, **payload):
    """What the refusal says has changed."""
    before = every_row()
    with pytest.raises(QueueChanged) as refusal:
        line.do(name, **payload)
    assert every_row() == before
    return refusal.value.details["changed"]


def test_words_that_were_folded_in_unseen_are_not_removed_replaced_joined_or_sent(local):
    session = local.busy_session("a", "b")
    session.do("auto_merge.set", enabled=True)
    shown, b = session.status(), session.id_of("b")
    session.add("RIGHT idea")
    for name, payload in [
        ("remove", {"entry_id": b}),
        ("cancel", {}),
        ("update", {"entry_id": b, "content": "mine"}),
        ("merge", {"entry_id": b}),
        ("send_now", {"scope": "entry", "entry_id": b}),
        ("send_now", {"scope": "all"}),
    ]:
        assert refused(session, name, shown=shown, **payload) == "text"
    assert not session.add("c", shown=shown)["folded"]
    session.do("remove", entry_id=session.id_of("a"), shown=shown)
    assert session.waiting() == ["b\n\nRIGHT idea", "c"]


def test_nothing_is_joined_or_moved_in_an_order_that_was_not_shown(local):
    session = local.busy_session("Fix the login", "Deploy", "...but only on staging")
    shown = session.status()
    fix, deploy, staging = (entry["id"] for entry in shown["entries"])
    session.do("reorder", ordered_ids=[deploy, fix, staging])
    assert refused(session, "merge", entry_id=staging, shown=shown) == "order"
    assert refused(session, "reorder", ordered_ids=[fix, staging, deploy], shown=shown) == "order"
    assert refused(session, "send_now", scope="all", shown=shown) == "order"


def test_send_now_leaves_a_turn_that_nobody_saw_start(local):
    session = local.busy_session("a", "b")
    shown, b = session.status(), session.id_of("b")
    session.finish(), session.send()
    assert refused(session, "send_now", scope="entry", entry_id=b, shown=shown) == "turn"
    assert refused(session, "send_now", scope="all", shown=shown) == "turn"


def test_no_button_lifts_a_later_pause(local):
    session = local.busy_session("test", "deploy")
    session.finish("failed")
    shown = session.status()
    session.do("auto_run.set", enabled=True, shown=shown)
    session.send(), session.finish("failed")
    for name, payload in [
        ("auto_run.set", {"enabled": True}),
        ("drain", {}),
        ("resend", {"message_id": shown["unfinished_message_id"]}),
        ("send_now", {"scope": "all"}),
        ("resume_at", {"at": "2020-01-01T00:00Z"}),
    ]:
        assert refused(session, name, shown=shown, **payload) == "hold"
    # Off can only hold more, so it is never refused.
    session.do("auto_run.set", enabled=False, shown=shown)


def test_all_is_the_starting_row_the_listed_ones_and_the_senders_own_on_their_way(local):
    session = local.session()
    session.add("1"), session.add("2")
    session.do("auto_merge.set", enabled=True)
    shown = session.status() | {"client_queue_ids": ["three", "four"]}
    assert session.add("3", client_queue_id="three", shown=shown)["folded"]
    session.do("auto_merge.set", enabled=False)
    session.add("4", client_queue_id="four"), session.add("unseen")
    session.do("send_now", scope="all", shown=shown)
    assert run(session) == ["1\n\n2\n\n3\n\n4", "unseen"]


def test_an_own_fold_does_not_vouch_for_one_before_it(local):
    session = local.busy_session("a")
    session.do("auto_merge.set", enabled=True)
    shown = session.status() | {"client_queue_ids": ["own"]}
    session.add("from another device"), session.add("own", client_queue_id="own")
    assert refused(session, "send_now", scope="all", shown=shown) == "text"


def test_clear_all_takes_unlisted_entries_only_while_their_count_is_the_latest_word(local):
    session = local.busy_session("a", "b", "c")
    first_only = session.status() | {"entries": session.status()["entries"][:1]}
    session.do("restore", entry_ids=session.do("cancel", shown=first_only)["entry_ids"])
    assert len(session.waiting()) == 3
    assert (session.do("cancel", shown=first_only)["removed"], session.waiting()) == (1, ["b", "c"])
    assert session.do("cancel", shown=session.status() | {"entries": []})["removed"] == 2


@pytest.mark.parametrize("retryable", [None, PASSING_FAULT])
def test_a_failure_after_stop_is_named_as_one(local, retryable):
    AgentProfile.objects.update(on_limit="wait")
    session = local.busy_session("held")
    session.do("stop"), session.finish()
    session.add("undo that", after_stop=True), session.send()
    with locked_queue(session.identity) as queue:
        finish_turn(queue, session.generation(), Turn.Outcome.FAILED, "No key", retryable=retryable)
    assert session.status("paused_reason", "paused_detail") == ("turn_failed", "No key")


def test_a_late_stop_leaves_the_next_turn_and_the_queue_running(local):
    session = local.busy_session("a", "b")
    shown = session.status()["turn_generation"]
    session.finish()
    session.send()
    assert session.do("stop", turn_generation=shown) == {"stopped": False}
    assert (session.status()["state"], session.status()["auto_run"]) == ("running", True)
    assert session.do("stop", turn_generation=shown + 1) == {"stopped": True}


def test_prompts_after_stop_run_in_order_ahead_of_the_held_ones(local):
    session = local.busy_session("a", "b")
    save_settings(auto_merge_enabled=True, max_per_session=2)
    session.do("stop")
    assert not session.add("undo that", after_stop=True)["folded"]
    with pytest.raises(QueueFull):
        session.add("too many", after_stop=True)
    save_settings(max_per_session=10)
    session.finish()
    session.add("and tell me", after_stop=True)
    assert run(session) == ["undo that", "and tell me"]
    assert (session.waiting(), session.status()["paused_reason"]) == (["a", "b"], "stopped")

    # Another Stop holds those too.
    for content in ("c", "d"):
        session.add(content, after_stop=True)
    session.send()
    session.do("stop")
    session.finish()
    assert (run(session), session.waiting()) == ([], ["d", "a", "b"])


def test_send_again_runs_one_prompt_past_a_persons_off(local):
    session = local.busy_session("a")
    session.do("auto_run.set", enabled=False)
    session.finish("failed")
    session.add("b", after_stop=True)
    session.do("resend", message_id=session.prompts().get().pk)
    assert (run(session), session.waiting(), session.status()["auto_run"]) == (["running"], ["a", "b"], False)


def test_a_pause_ends_with_its_last_entry_and_undo_brings_both_back(local):
    session = local.busy_session("a", "b")
    session.finish("failed")
    a, b = (entry["id"] for entry in session.status()["entries"])
    assert "lifted_pause" not in session.do("cancel", entry_ids=[a])
    lifted = session.do("remove", entry_id=b)["lifted_pause"]
    assert session.status()["auto_run"]
    session.do("restore", entry_ids=[a, b], paused_reason=lifted)
    assert (run(session), session.status()["paused_reason"]) == ([], "turn_failed")

    session.do("cancel")
    session.add("c")
    assert run(session) == ["c"]


def test_sending_all_keeps_people_scripts_and_latecomers_apart(local, member):
    session = local.paused_session("a", "b")
    session.add("theirs", by=member)
    session.add("c")
    assert session.do("send_now", scope="all")["sent_count"] == 2
    assert run(session) == ["a\n\nb", "theirs", "c"]
    assert list(session.prompts().values_list("sender", flat=True)) == ["admin", "member", "admin"]

    session.do("auto_run.set", enabled=False)
    shown = [session.add(content)["id"] for content in ("d", "e", "late")][:2]
    session.do("send_now", scope="all", entry_ids=shown)
    assert run(session) == ["d\n\ne", "late"]

    shell = local.session(agent=AgentProfile.objects.get(pk=SHELL))
    shell.do("auto_run.set", enabled=False)
    for script in ("false", "ls"):
        shell.add(script)
    shell.do("send_now", scope="all")
    shell.send()
    shell.finish("failed")
    assert shell.waiting() == ["ls"]


@pytest.mark.parametrize("choice", [{"model": "deep"}, {"effort": "high"}, {"plan_mode": True}])
def test_sending_all_runs_each_prompt_as_it_was_meant_to_run(local, choice):
    session = local.paused_session("a", "b")
    session.add("c", **choice)
    session.do("send_now", scope="all")
    assert run(session) == ["a\n\nb", "c"]
    assert [choice.items() <= message.data.items() for message in session.prompts()] == [False, True]


def test_members_that_an_action_does_not_know_are_ignored(local, api):
    line, client = local.busy_session("a"), api(local.user)
    unknown = dict.fromkeys(("await_approval", "keep_apart", "resume_if_empty", "keep_off", "strict", "context"), False)
    body = {"session_incarnation_id": line.identity.session_incarnation_id, "content": "b", **unknown}
    assert client.post(f"/api/sessions/{line.identity.session_id}/queue", body).status_code == 201
    line.finish("failed")
    line.do("resend", message_id=line.prompts().get().pk, **unknown)
    line.do("remove", entry_id=line.add("c", **unknown)["id"], **unknown)
    line.do("cancel", entry_ids=[line.id_of("a")], **unknown)
    assert line.do("send_now", scope="all", **unknown)["sent_count"] == 2

    other = AgentProfile.objects.create(name="Other", command=["never-started"])
    body = {"workspace_id": local.workspace.pk, "title": "T", "prompt": "P", "agent_id": other.pk, "test_command": "x"}
    for route in (
        "tasks",
        f"tasks/{line.identity.task_id}/hand-over",
        f"workspaces/{local.workspace.pk}/apply-template",
    ):
        assert client.post(f"/api/{route}", body | unknown).status_code in (200, 201)
    assert local.workspace.steps.get(name="Implement").requires_changes
    assert local.workspace.tasks.get(pk=line.identity.task_id).briefing_for


def test_an_edit_does_not_drop_a_file_that_was_folded_in_unseen(local):
    session = local.paused_session()
    save_settings(auto_merge_enabled=True)
    entry_id = session.add("a")["id"]
    session.add("", attachments=[local.stage()])
    with pytest.raises(QueueChanged):
        session.do("update", entry_id=entry_id, attachments=[], if_content="a", if_attachment_ids=[])
