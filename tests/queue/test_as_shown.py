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


def test_words_that_were_folded_in_unseen_are_not_removed_replaced_joined_or_sent(desk):
    line = desk.busy_line("a", "b")
    line.do("auto_merge.set", enabled=True)
    shown, b = line.status(), line.id_of("b")
    line.add("RIGHT idea")
    for name, payload in [
        ("remove", {"entry_id": b}),
        ("cancel", {}),
        ("update", {"entry_id": b, "content": "mine"}),
        ("merge", {"entry_id": b}),
        ("send_now", {"scope": "entry", "entry_id": b}),
        ("send_now", {"scope": "all"}),
    ]:
        assert refused(line, name, shown=shown, **payload) == "text"
    assert not line.add("c", shown=shown)["folded"]
    line.do("remove", entry_id=line.id_of("a"), shown=shown)
    assert line.waiting() == ["b\n\nRIGHT idea", "c"]


def test_nothing_is_joined_or_moved_in_an_order_that_was_not_shown(desk):
    line = desk.busy_line("Fix the login", "Deploy", "...but only on staging")
    shown = line.status()
    fix, deploy, staging = (entry["id"] for entry in shown["entries"])
    line.do("reorder", ordered_ids=[deploy, fix, staging])
    assert refused(line, "merge", entry_id=staging, shown=shown) == "order"
    assert refused(line, "reorder", ordered_ids=[fix, staging, deploy], shown=shown) == "order"
    assert refused(line, "send_now", scope="all", shown=shown) == "order"


def test_send_now_leaves_a_turn_that_nobody_saw_start(desk):
    line = desk.busy_line("a", "b")
    shown, b = line.status(), line.id_of("b")
    line.finish(), line.send()
    assert refused(line, "send_now", scope="entry", entry_id=b, shown=shown) == "turn"
    assert refused(line, "send_now", scope="all", shown=shown) == "turn"


def test_no_button_lifts_a_later_pause(desk):
    line = desk.busy_line("test", "deploy")
    line.finish("failed")
    shown = line.status()
    line.do("auto_run.set", enabled=True, shown=shown)
    line.send(), line.finish("failed")
    for name, payload in [
        ("auto_run.set", {"enabled": True}),
        ("drain", {}),
        ("resend", {"message_id": shown["unfinished_message_id"]}),
        ("send_now", {"scope": "all"}),
        ("resume_at", {"at": "2020-01-01T00:00Z"}),
    ]:
        assert refused(line, name, shown=shown, **payload) == "hold"
    # Off can only hold more, so it is never refused.
    line.do("auto_run.set", enabled=False, shown=shown)


def test_all_is_the_starting_row_the_listed_ones_and_the_senders_own_on_their_way(desk):
    line = desk.line()
    line.add("1"), line.add("2")
    line.do("auto_merge.set", enabled=True)
    shown = line.status() | {"client_queue_ids": ["three", "four"]}
    assert line.add("3", client_queue_id="three", shown=shown)["folded"]
    line.do("auto_merge.set", enabled=False)
    line.add("4", client_queue_id="four"), line.add("unseen")
    line.do("send_now", scope="all", shown=shown)
    assert run(line) == ["1\n\n2\n\n3\n\n4", "unseen"]


def test_an_own_fold_does_not_vouch_for_one_before_it(desk):
    line = desk.busy_line("a")
    line.do("auto_merge.set", enabled=True)
    shown = line.status() | {"client_queue_ids": ["own"]}
    line.add("from another device"), line.add("own", client_queue_id="own")
    assert refused(line, "send_now", scope="all", shown=shown) == "text"


def test_clear_all_takes_unlisted_entries_only_while_their_count_is_the_latest_word(desk):
    line = desk.busy_line("a", "b", "c")
    first_only = line.status() | {"entries": line.status()["entries"][:1]}
    line.do("restore", entry_ids=line.do("cancel", shown=first_only)["entry_ids"])
    assert len(line.waiting()) == 3
    assert (line.do("cancel", shown=first_only)["removed"], line.waiting()) == (1, ["b", "c"])
    assert line.do("cancel", shown=line.status() | {"entries": []})["removed"] == 2


@pytest.mark.parametrize("setback", [None, PASSING_FAULT])
def test_a_failure_after_stop_is_named_as_one(desk, setback):
    AgentProfile.objects.update(on_limit="wait")
    line = desk.busy_line("held")
    line.do("stop"), line.finish()
    line.add("undo that", after_stop=True), line.send()
    with locked_queue(line.identity) as queue:
        finish_turn(queue, line.generation(), Turn.Outcome.FAILED, "No key", setback=setback)
    assert line.status("paused_reason", "paused_detail") == ("turn_failed", "No key")


def test_a_late_stop_leaves_the_next_turn_and_the_queue_running(desk):
    line = desk.busy_line("a", "b")
    shown = line.status()["turn_generation"]
    line.finish()
    line.send()
    assert line.do("stop", turn_generation=shown) == {"stopped": False}
    assert (line.status()["state"], line.status()["auto_run"]) == ("running", True)
    assert line.do("stop", turn_generation=shown + 1) == {"stopped": True}


def test_prompts_after_stop_run_in_order_ahead_of_the_held_ones(desk):
    line = desk.busy_line("a", "b")
    save_settings(auto_merge_enabled=True, max_per_session=2)
    line.do("stop")
    assert not line.add("undo that", after_stop=True)["folded"]
    with pytest.raises(QueueFull):
        line.add("too many", after_stop=True)
    save_settings(max_per_session=10)
    line.finish()
    line.add("and tell me", after_stop=True)
    assert run(line) == ["undo that", "and tell me"]
    assert (line.waiting(), line.status()["paused_reason"]) == (["a", "b"], "stopped")

    # Another Stop holds those too.
    for content in ("c", "d"):
        line.add(content, after_stop=True)
    line.send()
    line.do("stop")
    line.finish()
    assert (run(line), line.waiting()) == ([], ["d", "a", "b"])


def test_send_again_runs_one_prompt_past_a_persons_off(desk):
    line = desk.busy_line("a")
    line.do("auto_run.set", enabled=False)
    line.finish("failed")
    line.add("b", after_stop=True)
    line.do("resend", message_id=line.prompts().get().pk)
    assert (run(line), line.waiting(), line.status()["auto_run"]) == (["running"], ["a", "b"], False)


def test_a_pause_ends_with_its_last_entry_and_undo_brings_both_back(desk):
    line = desk.busy_line("a", "b")
    line.finish("failed")
    a, b = (entry["id"] for entry in line.status()["entries"])
    assert "lifted_pause" not in line.do("cancel", entry_ids=[a])
    lifted = line.do("remove", entry_id=b)["lifted_pause"]
    assert line.status()["auto_run"]
    line.do("restore", entry_ids=[a, b], paused_reason=lifted)
    assert (run(line), line.status()["paused_reason"]) == ([], "turn_failed")

    line.do("cancel")
    line.add("c")
    assert run(line) == ["c"]


def test_sending_all_keeps_people_scripts_and_latecomers_apart(desk, member):
    line = desk.paused_line("a", "b")
    line.add("theirs", by=member)
    line.add("c")
    assert line.do("send_now", scope="all")["sent_count"] == 2
    assert run(line) == ["a\n\nb", "theirs", "c"]
    assert list(line.prompts().values_list("sender", flat=True)) == ["admin", "member", "admin"]

    line.do("auto_run.set", enabled=False)
    shown = [line.add(content)["id"] for content in ("d", "e", "late")][:2]
    line.do("send_now", scope="all", entry_ids=shown)
    assert run(line) == ["d\n\ne", "late"]

    shell = desk.line(agent=AgentProfile.objects.get(pk=SHELL))
    shell.do("auto_run.set", enabled=False)
    for script in ("false", "ls"):
        shell.add(script)
    shell.do("send_now", scope="all")
    shell.send()
    shell.finish("failed")
    assert shell.waiting() == ["ls"]


@pytest.mark.parametrize("choice", [{"model": "deep"}, {"effort": "high"}, {"plan_mode": True}])
def test_sending_all_runs_each_prompt_as_it_was_meant_to_run(desk, choice):
    line = desk.paused_line("a", "b")
    line.add("c", **choice)
    line.do("send_now", scope="all")
    assert run(line) == ["a\n\nb", "c"]
    assert [choice.items() <= message.data.items() for message in line.prompts()] == [False, True]


def test_members_that_an_action_does_not_know_are_ignored(desk, api):
    line, client = desk.busy_line("a"), api(desk.user)
    unknown = dict.fromkeys(("await_approval", "keep_apart", "resume_if_empty", "keep_off", "strict", "context"), False)
    body = {"session_incarnation_id": line.identity.session_incarnation_id, "content": "b", **unknown}
    assert client.post(f"/api/sessions/{line.identity.session_id}/queue", body).status_code == 201
    line.finish("failed")
    line.do("resend", message_id=line.prompts().get().pk, **unknown)
    line.do("remove", entry_id=line.add("c", **unknown)["id"], **unknown)
    line.do("cancel", entry_ids=[line.id_of("a")], **unknown)
    assert line.do("send_now", scope="all", **unknown)["sent_count"] == 2

    other = AgentProfile.objects.create(name="Other", command=["never-started"])
    body = {"workspace_id": desk.workspace.pk, "title": "T", "prompt": "P", "agent_id": other.pk, "test_command": "x"}
    for route in (
        "tasks",
        f"tasks/{line.identity.task_id}/hand-over",
        f"workspaces/{desk.workspace.pk}/apply-template",
    ):
        assert client.post(f"/api/{route}", body | unknown).status_code in (200, 201)
    assert desk.workspace.steps.get(name="Implement").requires_changes
    assert desk.workspace.tasks.get(pk=line.identity.task_id).briefing_for


def test_an_edit_does_not_drop_a_file_that_was_folded_in_unseen(desk):
    line = desk.paused_line()
    save_settings(auto_merge_enabled=True)
    entry_id = line.add("a")["id"]
    line.add("", attachments=[desk.stage()])
    with pytest.raises(QueueChanged):
        line.do("update", entry_id=entry_id, attachments=[], if_content="a", if_attachment_ids=[])
