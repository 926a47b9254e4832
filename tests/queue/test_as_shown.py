"""The options that make an action do what a page showed."""

import pytest

from kandev_queue.errors import QueueChanged, QueueFull
from kandev_queue.policy import save_settings
from kandev_tasks.models import SHELL, AgentProfile


def run(line):
    before = len(line.sent())
    return line.run_dry()[before:]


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
