"""The merge line. The tests play the runner, and its looks at the files."""

from datetime import timedelta

import pytest
from django.utils import timezone, translation

from kandev.core.events import Event
from kandev_git.commands import GitFailed
from kandev_queue.models import QueueState
from kandev_queue.prompts import Sender
from kandev_queue.queues import locked_queue
from kandev_runner.permissions import answer_permission, update_permission_state
from kandev_sessions.models import Message, Session
from kandev_tasks.models import AgentProfile, Task, Workspace
from kandev_workflow import merge_line, stale_diffs
from kandev_workflow.approvals import NotTested, approve, merge_at_once, withdraw_approval
from kandev_workflow.landings import places
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.models import DraftComment, Landing
from kandev_workflow.moves import request_move
from kandev_workflow.retests import QUIET, retest_edited, run_tests
from kandev_workflow.risky_files import RiskyFiles, has_risky_name, refuse_risky_files
from kandev_workflow.status import status_of
from kandev_workflow.steps import apply_template
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.base_update import update_from_base
from kandev_worktrees.checkpoints.restore import Job, discard_file, restore_checkpoint, settle_restores
from kandev_worktrees.diff_status import diff_status_of, measure_and_save_diff, save_diff_status
from kandev_worktrees.lookups import first_worktree
from kandev_worktrees.merges import CannotMerge, ChangesMoved
from kandev_worktrees.models import DiffStatus


class Killed(BaseException):
    """Passes every handler, as a kill does."""


def kill(*arguments, **options):
    raise Killed


@pytest.fixture(autouse=True)
def _template(board, repository):
    board.use_template()
    # Git is quicker outside the sandbox. test_morning.py has the line inside it.
    Workspace.objects.update(sandbox=False)


@pytest.fixture
def task(board):
    return make_tested(board, {"notes.txt": "the task's\n"})


def make_tested(board, files):
    task = board.task()
    board.move(task, "Implement")
    board.checkout(task).write(files)
    end_turn(board, task)
    run_test(board, task)
    return task


def end_turn(board, task, outcome="completed"):
    with changes_of(board.fresh(task)) as changes:
        save_diff_status(task.pk, changes)
    return board.play(task, outcome)


def run_test(board, task, outcome="completed"):
    assert end_turn(board, task, outcome) == "make test"


def merge_without_review(board):
    apply_template(board.workspace.pk, board.agent, "make test", merge=True)


def move_base(repository, name="other.txt", text="the base's\n"):
    repository.write({name: text})
    repository.git("add", "."), repository.git("commit", "-m", "Base")


def notes(repository):
    return (repository.folder / "notes.txt").read_text()


def being_tested():
    return [session.task for session in Session.objects.filter(agent="shell").exclude(state="idle")]


def last_notice(task):
    return Message.objects.filter(session__task=task, kind="notice").latest("pk").text


def test_each_task_costs_one_test_and_one_tested_on_the_base_none(board, repository):
    tasks = [make_tested(board, {f"{n}.txt": "new\n"}) for n in range(3)]
    for n, task in enumerate(tasks):
        approve(task, board.user, message=f"Add {n}")
    assert (status_of(tasks[2]).state, status_of(tasks[2]).reason) == ("waiting", "It is number 3 in the merge line.")
    advance_lines()
    assert [board.where(task) for task in tasks] == ["Done", "Test", "Review"]
    for task in tasks[1:]:
        advance_lines()
        assert (being_tested(), status_of(task).state) == ([task], "working")
        assert (board.checkout(task).folder / "0.txt").exists()
        run_test(board, task), advance_lines()
    assert ([board.where(task) for task in tasks], Landing.objects.count()) == (["Done"] * 3, 0)
    assert repository.git("log", "-3", "--format=%s").splitlines() == ["Add 2", "Add 1", "Add 0"]


def test_a_failure_goes_to_the_agent_whose_fix_is_approved_again_and_goes_first(board, repository, task):
    second, third = (make_tested(board, {f"{n}.txt": "new\n"}) for n in (2, 3))
    move_base(repository)
    for each in (task, second, third):
        approve(each, board.user)
    advance_lines(), run_test(board, task, "failed"), advance_lines()
    assert (board.where(task), notes(repository), being_tested()) == ("Implement", "notes\n", [second])

    board.checkout(task).write({"notes.txt": "mended\n"})
    end_turn(board, task), run_test(board, task), advance_lines()
    assert (board.where(task), status_of(task).state) == ("Review", "ready")
    approve(task, board.user)
    assert places([task.pk, second.pk, third.pk]) == {second.pk: 1, task.pk: 2, third.pk: 3}


def test_a_failed_merge_of_the_base_is_never_on_the_bases_main_line(board, repository, task):
    board.checkout(task).git("commit", "-am", "The agent's own")
    move_base(repository)
    before = repository.git("rev-parse", "HEAD")
    approve(task, board.user), advance_lines(), run_test(board, task), advance_lines()
    assert (repository.git("rev-parse", "HEAD^"), notes(repository)) == (before, "the task's\n")


def test_lost_races_never_reach_the_loop_limit_but_an_unresolved_conflict_does(board, repository):
    merge_without_review(board)
    task = make_tested(board, {"notes.txt": "the task's\n"})
    checkout = board.checkout(task)
    for number in range(7):
        move_base(repository, "notes.txt", f"base {number}\n"), advance_lines()
        assert (board.where(task), board.fresh(task).attention) == ("Implement", "")
        checkout.write({"notes.txt": f"the task's {number}\n"})
        assert "conflicts with main" in end_turn(board, task)
        run_test(board, task)
    for _ in range(4):
        advance_lines(), end_turn(board, task), run_test(board, task)
    advance_lines()
    assert (board.fresh(task).attention, status_of(task).state) == ("move_loop", "needs_you")


def test_with_no_test_step_an_approval_merges_and_a_conflict_goes_to_the_agent(board, repository, task):
    other = make_tested(board, {"notes.txt": "another's\n"})
    board.set_step("Test", board.step("Test").agent, is_test=False)
    approve(task, board.user), approve(other, board.user), advance_lines()
    assert (board.where(task), notes(repository), board.where(other)) == ("Done", "the task's\n", "Review")
    assert "conflicts with main" in board.play(other)


def test_a_card_enters_a_merging_done_step_only_once_it_has_landed(board, repository, task):
    board.set_step("Done", merges_on_entry=True)
    move_base(repository)
    assert (board.move(task, "Done"), board.where(task)) == (True, "Review")
    advance_lines(), run_test(board, task)
    assert (board.where(task), notes(repository)) == ("Test", "notes\n")
    advance_lines()
    assert (board.where(task), notes(repository)) == ("Done", "the task's\n")


def test_a_merging_step_that_is_not_done_leads_on_once_the_task_has_landed(board, repository, task):
    board.set_step("Ship", merges_on_entry=True, on_done="Done")
    assert (board.move(task, "Ship"), board.where(task)) == (False, "Ship")
    advance_lines()
    assert (board.where(task), notes(repository)) == ("Done", "the task's\n")


def test_an_agents_move_does_not_merge(board, repository, task):
    board.set_step("Done", merges_on_entry=True)
    request_move(task.pk, board.step("Done").pk, Sender.agent(task.pk)), advance_lines()
    assert (notes(repository), board.where(task), status_of(task).state) == ("notes\n", "Review", "needs_you")


def test_every_test_step_of_a_chain_runs_on_what_would_land(board, repository, task):
    board.set_step("Lint", board.step("Test").agent, prompt="make lint", is_test=True, on_done="Test")
    move_base(repository), approve(task, board.user), advance_lines()
    assert end_turn(board, task) == "make lint"
    advance_lines()
    assert notes(repository) == "notes\n"
    run_test(board, task), advance_lines()
    assert board.where(task) == "Done"


def test_no_later_change_gets_past_the_first_test_step(board, repository, task):
    board.set_step("Lint", board.step("Test").agent, prompt="make lint", is_test=True, on_done="Test")
    board.current(task).add("More")
    board.work(task, "echo more > notes.txt")
    assert end_turn(board, task) == "make lint"
    board.checkout(task).write({"notes.txt": "saved between the steps\n"})
    run_test(board, task)
    assert end_turn(board, task) == "make lint"
    run_test(board, task), approve(task, board.user), advance_lines()
    assert (board.where(task), notes(repository)) == ("Done", "saved between the steps\n")


def test_a_task_that_was_moved_past_the_first_test_step_is_tested_by_it_before_it_lands(board, repository, task):
    board.set_step("Lint", board.step("Test").agent, prompt="make lint", is_test=True, on_done="Test")
    board.move(task, "Test")
    run_test(board, task), approve(task, board.user), advance_lines()
    assert (board.where(task), notes(repository)) == ("Lint", "notes\n")


def test_a_hooks_refusal_goes_to_the_agent(board, repository, task):
    repository.hook("pre-commit", "echo notes.txt has a key in it; exit 1")
    approve(task, board.user), advance_lines()
    assert (board.where(task), notes(repository)) == ("Implement", "notes\n")
    assert "notes.txt has a key in it" in board.play(task)


def test_what_a_hook_changes_is_tested_before_the_merge(board, repository, task):
    repository.hook("pre-commit", "echo formatted > notes.txt; git add notes.txt")
    approve(task, board.user), advance_lines()
    assert (board.where(task), notes(repository)) == ("Test", "notes\n")
    run_test(board, task), advance_lines()
    assert notes(repository) == "formatted\n"


# Leaving the line


@pytest.mark.parametrize("during_the_test", [False, True])
def test_a_change_to_its_own_files_withdraws_it(board, repository, task, during_the_test):
    move_base(repository), approve(task, board.user)
    if during_the_test:
        advance_lines(), run_test(board, task)
    board.checkout(task).write({"unseen.txt": "later\n"})
    advance_lines()
    assert (notes(repository), board.where(task), places([task.pk])) == ("notes\n", "Review", {})
    assert "has left the merge line" in last_notice(task)


def test_only_the_files_that_were_shown_are_approved_and_a_repeat_is_harmless(board, repository, task):
    shown = diff_status_of(task).state
    with pytest.raises(ChangesMoved):
        approve(task, board.user, "another state")
    move_base(repository), approve(task, board.user, shown), advance_lines()
    token = Landing.objects.get().token
    approve(task, board.user, shown)
    assert Landing.objects.get().token == token
    run_test(board, task), advance_lines()
    with pytest.raises(CannotMerge):
        approve(task, board.user)


def test_a_withdrawn_task_stays_out_although_its_test_then_passes(board, repository):
    merge_without_review(board)
    task = make_tested(board, {"notes.txt": "the task's\n"})
    move_base(repository), advance_lines()
    withdraw_approval(task.pk)
    run_test(board, task), advance_lines()
    assert (notes(repository), board.where(task), status_of(task).state) == ("notes\n", "Test", "ready")
    assert board.current(task).identity.session_id == board.fresh(task).sessions.get(agent=board.agent).pk


def test_an_approval_goes_with_its_members_access(board, repository, task, member):
    approve(task, member)
    board.workspace.members.remove(member)
    advance_lines()
    assert (notes(repository), places([task.pk])) == ("notes\n", {})


def test_a_task_at_work_lets_the_next_go_first(board, repository, task):
    other = make_tested(board, {"other.txt": "new\n"})
    approve(task, board.user), approve(other, board.user)
    board.current(task).add("Why so?")
    advance_lines()
    assert (board.where(other), places([task.pk])) == ("Done", {task.pk: 1})


def test_a_stopped_test_frees_the_line_and_an_interrupted_one_runs_again(board, repository, task):
    AgentProfile.objects.update(on_limit="pause")
    move_base(repository), approve(task, board.user), advance_lines()
    run_test(board, task, "interrupted"), advance_lines()
    run_test(board, task, "stopped"), advance_lines()
    assert (board.where(task), places([task.pk]), being_tested()) == ("Review", {}, [])


def test_a_test_that_cannot_start_frees_the_line(board, repository, task):
    other = make_tested(board, {"more.txt": "new\n"})
    QueueState.objects.filter(session__task=task, session__agent="shell").update(auto_run=False)
    move_base(repository), approve(task, board.user), approve(other, board.user), advance_lines()
    assert (board.where(task), being_tested()) == ("Review", [other])
    assert status_of(task).reason.endswith("cannot start. Auto-run is off.")
    with translation.override("pt"):
        assert "is off" not in status_of(task).reason


def test_a_task_that_is_held_during_its_test_frees_the_line(board, repository, task):
    other = make_tested(board, {"more.txt": "new\n"})
    move_base(repository), approve(task, board.user), approve(other, board.user), advance_lines()
    assert board.current(task).send()
    Task.objects.filter(pk=task.pk).update(held_for=Task.IssueHold.EDITED)
    board.current(task).finish(), advance_lines()
    assert (board.where(task), status_of(task).cause, being_tested()) == ("Review", "held", [other])


def test_a_later_conflict_notifies_once(board, repository, task, monkeypatch):
    sent = []
    monkeypatch.setattr(stale_diffs, "emit", lambda *news: sent.append(news))
    for text in ("one\n", "two\n"):
        move_base(repository, "notes.txt", text), stale_diffs.refresh_diff_statuses()
    assert sent == [(Event.STUCK, task, "It conflicts with its base.")]


def test_a_prompt_that_is_sent_during_the_test_runs_before_the_merge(board, repository, task):
    agent = board.current(task)
    move_base(repository), approve(task, board.user), advance_lines()
    agent.add("Wait, one more thing")
    run_test(board, task), advance_lines()
    assert (notes(repository), board.play(task)) == ("notes\n", "Wait, one more thing")
    advance_lines()
    assert board.where(task) == "Done"


# Faults and races


def test_a_look_that_fails_is_tried_again(board, repository, task, monkeypatch):
    def fail(task):
        raise GitFailed("The disk is busy.")

    approve(task, board.user)
    with monkeypatch.context() as patch:
        patch.setattr(merge_line, "measure_and_save_diff", fail)
        advance_lines()
    assert (status_of(task).state, diff_status_of(task).verdict) == ("working", "passed")
    Landing.objects.update(retry_at=timezone.now())
    advance_lines()
    assert board.where(task) == "Done"


@pytest.mark.parametrize("point", [(Job, "confirm"), (merge_line, "_start_test"), (merge_line, "record_landing")])
def test_the_line_goes_on_after_a_kill(board, repository, task, monkeypatch, point):
    def go_on():
        advance_lines()
        if being_tested():
            run_test(board, task), advance_lines()

    move_base(repository), approve(task, board.user, message="Once")
    with monkeypatch.context() as patch:
        patch.setattr(*point, kill)
        with pytest.raises(Killed):
            go_on()
    settle_restores(), go_on()
    assert (board.where(task), notes(repository)) == ("Done", "the task's\n")
    assert repository.git("log", "--format=%s").splitlines().count("Once") == 1


def test_an_update_can_be_undone(board, repository, task):
    move_base(repository)
    checkout, checkpoint = board.checkout(task), update_from_base(first_worktree(task), None)
    assert (checkout.git("status", "--porcelain"), update_from_base(first_worktree(task), None)) == ("", None)
    restore_checkpoint(task, str(checkpoint.pk))
    assert ((checkout.folder / "other.txt").exists(), notes(checkout)) == (False, "the task's\n")

    approve(task, board.user), advance_lines(), run_test(board, task, "stopped"), advance_lines()
    restore_checkpoint(task, str(task.checkpoints.latest("pk").pk))
    assert (checkout.git("status", "--porcelain").split(), notes(checkout)) == (["M", "notes.txt"], "the task's\n")


# Merging at once, and testing again


def test_merging_at_once_needs_a_test_on_what_would_land(board, repository, task):
    other, third = (make_tested(board, {f"{n}.txt": "new\n"}) for n in (2, 3))
    board.checkout(third).write({"3.txt": "changed\n"})
    with pytest.raises(NotTested):
        merge_at_once(third, board.user)
    merge_at_once(task, board.user)
    with pytest.raises(NotTested):
        merge_at_once(other, board.user)
    approve(other, board.user)
    merge_at_once(other, board.user, untested=True)
    assert ((repository.folder / "2.txt").exists(), board.where(other), places([other.pk])) == (True, "Done", {})


def test_neither_a_retest_nor_an_answer_to_a_permission_request_ends_an_issues_hold(board, task):
    Task.objects.update(held_for=Task.IssueHold.CLOSED)
    discard_file(task, "notes.txt"), board.checkout(task).write({"more.txt": "new\n"}), measure_and_save_diff(task)
    DiffStatus.objects.update(edited_at=timezone.now() - QUIET)
    retest_edited()
    assert (board.where(task), board.fresh(task).held_for, board.current(task).starting()) == ("Test", "closed", [])

    session = board.busy_session()
    with locked_queue(session.identity) as queue:
        request = Message(kind=Message.Kind.PERMISSION, status="pending", data={"options": [{"id": "no"}]})
        request.turn_generation = queue.state.turn_generation
        queue.record(request), update_permission_state(queue)
    Task.objects.update(held_for=Task.IssueHold.CLOSED)
    answer_permission(session.identity, board.user, request.pk, "no")
    assert board.fresh(session).held_for == "closed"
    session.add("Go on")
    assert board.fresh(session).held_for == ""


def test_run_tests_is_one_press_and_a_second_does_nothing(board, task):
    for _ in range(2):
        run_tests(task.pk, Sender.person(board.user))
    run_test(board, task)
    assert (board.where(task), board.history(task).count(("Test", board.user.username))) == ("Review", 1)


@pytest.mark.parametrize(("step", "then"), [("Review", "Test"), ("Backlog", "Backlog")])
def test_a_persons_own_change_in_review_is_tested_again(board, step, then):
    task = make_tested(board, {"notes.txt": "the task's\n", "more.txt": "new\n"})
    board.move(task, step), discard_file(task, "more.txt"), retest_edited()
    DiffStatus.objects.exclude(edited_at=None).update(edited_at=timezone.now() - QUIET - timedelta(seconds=1))
    retest_edited()
    assert board.where(task) == then


# Files that look like secrets


def test_names_that_look_like_a_secret_or_a_dump():
    risky = [".env", "api/.env.local", "prod.env", ".ssh/id_ed25519", "core", "core.4711", "a.HPROF", "db.sqlite3"]
    harmless = [".env.example", "sample.env", "id_rsa.pub", "core.py", "core/app.py", "env.py", "dump.py", "ca.pem"]
    assert [name for name in risky + harmless if has_risky_name(name)] == risky


def test_a_secret_stops_a_merge_that_no_person_looks_at(board, repository):
    merge_without_review(board)
    key = f"{'-' * 5}BEGIN OPENSSH PRIVATE KEY{'-' * 5}\n"
    task = make_tested(board, {"deploy": key, ".env.local": "A=1\n", "notes.txt": "the task's\n"})
    advance_lines()
    assert (notes(repository), board.where(task), status_of(task).state) == ("notes\n", "Test", "needs_you")
    assert status_of(task).reason.endswith(": .env.local, deploy")
    approve(task, board.user), advance_lines()
    assert (board.where(task), Task.objects.get().attention) == ("Done", "")


@pytest.mark.parametrize(("action", "accepted"), [("approve", 202), ("merge", 200)])
def test_only_ones_own_unsent_comments_stop_an_approval_or_a_merge(board, task, api, member, action, accepted):
    route = f"/api/tasks/{task.pk}/{action}"
    DraftComment.objects.create(task=task, author=board.user, key="one", path="notes.txt", line=1, text="Why?")
    refused = api(board.user).post(route)
    assert (refused.status_code, refused.data["error"]) == (409, "You have unsent comments. Send or remove them first.")
    assert (places([task.pk]), task.merges.count()) == ({}, 0)
    assert api(member).post(route).status_code == accepted


def test_an_unseen_approval_passes_no_comment_hold_or_secret(board, repository, api):
    task = make_tested(board, {".env.local": "A=1\n", "notes.txt": "the task's\n"})

    def approve_unseen():
        return api(board.user).post(f"/api/tasks/{task.pk}/approve", {"unseen": True}, format="json").status_code

    draft = DraftComment.objects.create(task=task, author=board.user, key="one", path="notes.txt", line=1, text="Why?")
    assert approve_unseen() == 409
    draft.delete(), Task.objects.update(held_for=Task.IssueHold.EDITED)
    assert (approve_unseen(), status_of(task).cause) == (409, "held")
    Task.objects.update(held_for="")
    assert approve_unseen() == approve_unseen() == 202
    advance_lines()
    assert (status_of(task).reason.endswith(": .env.local"), approve_unseen()) == (True, 409)
    assert notes(repository) == "notes\n"


def test_a_secret_that_was_committed_and_removed_counts(board, task):
    checkout = board.checkout(task)
    refuse_risky_files(task)
    checkout.write({"core": "dump"})
    checkout.git("add", "core"), checkout.git("commit", "-m", "One")
    checkout.git("rm", "core"), checkout.git("commit", "-m", "Two")
    with pytest.raises(RiskyFiles, match="core"):
        refuse_risky_files(task)
