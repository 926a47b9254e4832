"""Several attempts at one task. The tests play the runner and the agents."""

import contextlib

import pytest
from django.test import Client
from django.urls import reverse

from kandev.workbench.cards import columns_of
from kandev_forges import pushes
from kandev_forges.pushes import push_task
from kandev_git.commands import GitFailed
from kandev_queue.attachments import delete_unused
from kandev_queue.models import Attachment, Turn
from kandev_queue.queues import locked_queue
from kandev_queue.turns import reserved_prompt
from kandev_sessions.locks import locked
from kandev_tasks.attempt_landings import OtherAttempt, claim_push
from kandev_tasks.models import AttemptGroup, Task, Workspace
from kandev_workflow import approvals
from kandev_workflow.approvals import approve, merge_at_once
from kandev_workflow.attempts import kept_attempt
from kandev_workflow.attempts.kept_attempt import keep_attempt
from kandev_workflow.attempts.new_attempts import add_attempt, begin_attempts
from kandev_workflow.handover import hand_over
from kandev_workflow.merge_loop import run_round
from kandev_workflow.removal import archive_task, delete_task, unarchive_task
from kandev_workflow.sources import Source, open_task_for
from kandev_workflow.status import status_of
from kandev_workflow.steps import apply_template
from kandev_workflow.task_start import Choice
from kandev_workflow.tasks import create_task
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.lookups import first_worktree, worktrees_of
from kandev_worktrees.merges import ChangesMoved, merge_task
from kandev_worktrees.unmerged_work import confirmation_of, find_losses
from tests.support.fake_github import FakeGitHub
from tests.support.forms import Tab
from tests.support.pull_request_board import PullRequestBoard
from tests.support.races import Racer
from tests.support.repositories import Checkout


@pytest.fixture(autouse=True)
def _template(board, repository):
    board.use_template()
    board.other = board.other_agent()
    # Git is quicker outside the sandbox. The browser's test has attempts inside it.
    Workspace.objects.update(sandbox=False)
    board.workspace.refresh_from_db()


@pytest.fixture
def rest(api, admin):
    return api(admin)


@pytest.fixture
def pages(admin):
    client = Client()
    client.force_login(admin)
    return client


def begin(board, **options):
    choices = [Choice(board.agent), Choice(board.other, "large", "high")]
    first = begin_attempts(board.user, board.workspace, "Task", "Do it", choices, **options)
    return list(Task.objects.filter(attempt_group=board.fresh(first).attempt_group).order_by("created_at"))


def edited(board):
    """Two attempts at rest, each with a file of its own."""
    attempts = begin(board, step=board.step("Backlog"), starts=False)
    for task, name in zip(attempts, "ab", strict=True):
        board.checkout(task).write({name: name})
    return attempts


def create(rest, board, **fields):
    return rest.post("/api/tasks", {"workspace_id": board.workspace.pk, "title": "Task", **fields})


def next_turn(board, task):
    session = board.current(task)
    with locked_queue(session.identity) as queue:
        prompt = reserved_prompt(queue)
        return queue.session.agent.name, prompt.model, prompt.effort


def landed(repository):
    return [name for name in "ab" if (repository.folder / name).exists()]


def archived(board, *tasks):
    return [board.fresh(task).archived_at is not None for task in tasks]


def delete(task):
    delete_task(task.pk, confirmation_of(find_losses(worktrees_of(task.pk))))


# A task's own agent


def test_a_task_keeps_its_agent_and_model_in_every_step_until_it_is_handed_over(board, rest):
    made = create(rest, board, agent_id=board.other.pk, model="large", effort="high", prompt="Do it")
    task = Task.objects.get(pk=made.data["id"])
    board.play(task)
    board.move(task, "Test")
    assert next_turn(board, task) == ("Shell", "", "")
    board.play(task, "failed")
    assert (board.where(task), next_turn(board, task)) == ("Implement", ("Other", "large", "high"))
    hand_over(task.pk, board.agent)
    board.play(task)
    board.play(task, "failed")
    assert (board.where(task), next_turn(board, task)) == ("Implement", ("Agent", "", ""))


def test_the_boards_own_agent_leaves_a_later_step_its_agent(board, pages):
    board.set_step("Polish", board.other, prompt="Polish it")
    form = {"prompt": "Do it", "step": board.step("Implement").pk, "agent": board.agent.pk, "model": "small"}
    pages.post(f"/workspaces/{board.workspace.pk}/new-task", form)
    task = Task.objects.get()
    board.move(task, "Polish")
    assert next_turn(board, task) == ("Other", "", "")
    board.move(task, "Implement")
    assert next_turn(board, task) == ("Agent", "small", "")


# Starting


def test_attempts_share_a_prompt_its_files_its_waits_and_a_commit(board, repository, rest):
    attempts = [{"agent_id": board.agent.pk}, {"agent_id": board.other.pk, "model": "large"}]
    fields = {"prompt": "Do it", "attempts": attempts, "attachments": [board.stage()], "request_id": "once"}
    first_id = create(rest, board, **fields).data["id"]
    assert create(rest, board, **fields).data["id"] == first_id
    listed = rest.get(f"/api/tasks/{first_id}/attempts").data["attempts"]
    assert [(each["agent_id"], each["model"], each["tests"], each["kept"]) for each in listed] == [
        (board.agent.pk, "", "untested", False),
        (board.other.pk, "large", "untested", False),
    ]
    first, second = (Task.objects.get(pk=each["id"]) for each in listed)
    assert [next_turn(board, each) for each in (first, second)] == [("Agent", "", ""), ("Other", "large", "")]
    assert board.current(first).starting() == board.current(second).starting() == ["Task\n\nDo it"]

    board.work(first, "echo a > a")
    repository.commit("Meanwhile", {"later": "later"})
    repository.git("checkout", "-b", "elsewhere")
    added = rest.post(f"/api/tasks/{first.pk}/attempts", {"agent_id": board.other.pk, "effort": "low"})
    third = Task.objects.get(pk=added.data["id"])
    assert (board.where(first), board.where(third)) == ("Test", "Implement")
    assert (board.current(third).starting(), next_turn(board, third)) == (["Task\n\nDo it"], ("Other", "", "low"))
    assert not (board.checkout(third).folder / "later").exists()
    assert first_worktree(third).base_branch == "main"

    # The file's row points at the last prompt that took it.
    delete(third)
    delete_unused()
    assert rest.get(f"/api/attachments/{Attachment.objects.get().pk}").status_code == 200
    delete(first), delete(second)
    delete_unused()
    assert not Attachment.objects.exists()
    assert not AttemptGroup.objects.exists()

    held = begin(board, waits_for=[board.task("Earlier").pk])
    assert [status_of(each).cause for each in held] == ["other_tasks"] * 2


def test_attempts_that_could_not_work_are_refused_whole(board, rest):
    own = {"agent_id": board.agent.pk}
    for fields in [
        {"attempts": [own]},
        {"attempts": [own] * 6},
        {"attempts": [own, {"agent_id": "shell"}]},
        {"attempts": [own, {"agent_id": "nobody"}]},
        {"attempts": [own] * 2, "model": "large"},
        {"attempts": [own] * 2, "step_id": "nowhere"},
    ]:
        assert create(rest, board, prompt="Do it", **fields).status_code == 400, fields
    assert not Task.objects.exists()
    full = create(rest, board, prompt="Do it", attempts=[own] * 5).data["id"]
    assert rest.post(f"/api/tasks/{full}/attempts", own).data["code"] == "cannot_try"
    board.checkout(merged := board.task()).write({"a": "a"})
    merge_task(merged, board.user)
    assert rest.post(f"/api/tasks/{merged.pk}/attempts", own).data["code"] == "cannot_try"
    Workspace.objects.update(use_worktrees=False)
    assert create(rest, board, prompt="Do it", attempts=[own] * 2).data["code"] == "cannot_try"
    assert Task.objects.count() == 6


# Showing


def test_attempts_are_one_card_and_one_row_that_calls_once_all_have_ended(board, rest, pages):
    def shown():
        cards = [(column.step.name, card.task) for column in columns_of(board.workspace, {}) for card in column.cards]
        return cards, [
            (row["task_id"], row["state"], row["attempt_ids"]) for row in rest.get("/api/inbox").data["items"]
        ]

    first, second = begin(board)
    board.work(second, "echo same > same; echo '<b>b</b>' > app.py")
    board.work(second)
    assert shown() == ([("Implement", first)], [])
    board.work(first, "echo same > same; echo a > a")
    board.work(first, outcome="failed")
    board.work(first, outcome="failed")
    assert shown() == ([("Review", second)], [(second.pk, "ready", [first.pk, second.pk])])
    assert 'id="approve"' not in pages.get(f"/inbox/tasks/{second.pk}").text

    listed = rest.get(f"/api/tasks/{first.pk}/attempts").data["attempts"]
    assert [(each["tests"], each["files"]) for each in listed] == [("failed", 2), ("passed", 2)]
    answer = pages.get(f"/tasks/{first.pk}/attempts/files")
    assert [(row.name, row.is_same) for row in answer.context["rows"]] == [
        ("a", False),
        ("app.py", False),
        ("same", True),
    ]
    assert "<b>" not in answer.text

    question = pages.post("/inbox/archive", {"task": second.pk}).json()
    pages.post("/inbox/archive", {"task": second.pk, "confirm": question["confirm"]})
    assert archived(board, first, second) == [True, True]


# Keeping


def test_keep_stops_the_others_saves_their_work_and_passes_on_what_they_had(board, rest):
    first, second = begin(board, source=Source("https://forge.example/issues/1", "Task", "An issue"))
    waiters = [create_task(board.workspace, "Next", waits_for=ids) for ids in ([first.pk], [first.pk, second.pk])]
    board.begin(board.current(first)).close()
    board.checkout(first).write({"a": "a", ".env": "KEY=1"})
    assert rest.post(f"/api/tasks/{second.pk}/keep", {"attempt_ids": [second.pk]}).status_code == 409
    assert archived(board, first, second) == [False, False]

    for _repeat in range(2):
        assert rest.post(f"/api/tasks/{second.pk}/keep", {"attempt_ids": [first.pk, second.pk]}).status_code == 200
    assert archived(board, first, second) == [True, False]
    assert Turn.objects.get(task=first).cancel == Turn.Cancel.STOP
    board.current(first).finish("stopped")
    release_worktrees()
    assert Checkout(first_worktree(first).path).read("a") == "a"
    assert open_task_for(board.workspace.pk, first.source) == second
    waiters.append(create_task(board.workspace, "Late", waits_for=[first.pk]))
    run_round()
    assert [list(each.waits.values_list("other", "is_abandoned")) for each in waiters] == [[(second.pk, False)]] * 3
    assert rest.post(f"/api/tasks/{first.pk}/keep").status_code == 409

    # Until one has landed, a person may think again.
    unarchive_task(first.pk)
    with pytest.raises(OtherAttempt):
        approve(board.fresh(first), board.user)
    keep_attempt(first.pk)
    assert archived(board, first, second) == [False, True]
    merge_at_once(board.fresh(first), board.user, untested=True)
    run_round()
    assert not any(board.fresh(each).is_waiting for each in waiters)


def test_a_wait_outlasts_an_attempt_that_is_empty_archived_or_deleted(board, rest):
    first, second = begin(board, step=board.step("Backlog"), starts=False)
    third = add_attempt(board.user, first.pk, Choice(board.other))
    waiter = create_task(board.workspace, "Next", waits_for=[first.pk])
    assert rest.patch(f"/api/tasks/{second.pk}", {"waits_for": [waiter.pk]}).status_code == 400
    board.move(first, "Done")
    run_round()
    archive_task(first.pk)
    delete(second)
    run_round()
    assert list(waiter.waits.values_list("other", "is_met", "is_abandoned")) == [(third.pk, False, False)]


@pytest.mark.both_databases
@pytest.mark.parametrize("has_work", [False, True])
def test_a_wait_ends_or_calls_a_person_once_every_attempt_is_done(board, has_work):
    first, second = begin(board, step=board.step("Backlog"), starts=False)
    board.checkout(second).write({"b": "b"} if has_work else {})
    waiter = create_task(board.workspace, "Next", waits_for=[first.pk])
    board.move(first, "Done"), board.move(second, "Done")
    run_round()
    assert (board.fresh(waiter).is_waiting, status_of(second).cause) == (has_work, "unmerged" if has_work else "done")


def test_a_late_wait_for_any_attempt_is_met_by_the_one_that_was_merged_and_archived(board):
    first, second = edited(board)
    merge_at_once(second, board.user, untested=True)
    archive_task(second.pk)

    def late_wait(task):
        waiter = create_task(board.workspace, "Late", waits_for=[task.pk])
        run_round()
        return waiter.waits.values_list("other", "is_met", "is_abandoned").get()

    assert late_wait(first) == (second.pk, True, False)
    unarchive_task(first.pk)
    assert [late_wait(first), late_wait(second)] == [(second.pk, True, False)] * 2


def test_the_only_open_attempt_can_be_kept_in_place_of_one_that_was_given_up(board, pages):
    first, second = begin(board)
    keep_attempt(first.pk)
    assert "data-keeps" not in pages.get(f"/tasks/{first.pk}/attempts").text
    archive_task(first.pk)
    unarchive_task(second.pk)
    assert f'id="keep-{second.pk}"' in pages.get(f"/tasks/{first.pk}/attempts").text


def test_a_second_press_adds_no_attempt_and_a_stale_card_does_not_archive_the_kept_one(board, pages):
    first, second = begin(board)
    route = f"/tasks/{first.pk}/attempts"
    tab = Tab(pages, route, f"{route}/new")
    assert tab.save().url == tab.save().url
    [third] = Task.objects.exclude(pk__in=[first.pk, second.pk])

    keep_attempt(second.pk)
    pages.post(f"{route}/archive")
    assert archived(board, first, second, third) == [True, False, True]
    unarchive_task(first.pk)
    for _press in range(2):
        assert pages.post(f"{route}/archive").url == reverse("board", args=[board.workspace.pk])
    assert archived(board, first, second, third) == [True] * 3


# Landing


def test_in_a_step_that_merges_the_first_to_pass_is_kept(board, repository):
    apply_template(board.workspace.pk, board.agent, "make test", merge=True)
    first, second = begin(board)
    for task, name in [(second, "b"), (first, "a")]:
        board.work(task, f"echo {name} > {name}; echo {name} > app.py")
        board.work(task)
    run_round()
    assert (landed(repository), archived(board, first, second)) == (["b"], [True, False])
    assert (board.where(second), board.fresh(first).attention) == ("Done", "")
    # It was not sent to resolve its conflict with the winner.
    assert board.history(first)[-1][0] == "Test"


def test_in_a_step_that_opens_a_request_the_first_to_pass_is_kept(board, repository, rest):
    with FakeGitHub() as forge:
        forge.token = forge.TOKEN
        shipper = PullRequestBoard(board, repository, forge, rest)
        first, second = begin(board)
        for task in (first, second):
            board.work(task, f"echo {task.pk} > mine")
            board.work(task)
        shipper.poll()
        [pull] = forge.pulls.values()
    assert sorted(archived(board, first, second)) == [False, True]
    assert first_worktree(AttemptGroup.objects.get().kept).branch == pull.branch
    assert shipper.origin.branches() == [pull.branch, "main"]


def test_a_refused_merge_chooses_nothing_and_a_finished_one_is_final(board, repository, monkeypatch):
    first, second = edited(board)
    with pytest.raises(ChangesMoved):
        merge_at_once(first, board.user, "another state", untested=True)
    # As after a kill that follows the merge.
    monkeypatch.setattr(approvals, "keep_merged_attempts", lambda: None)
    merge_at_once(second, board.user, untested=True)
    assert archived(board, first, second) == [False, False]
    run_round()
    assert archived(board, first, second) == [True, False]

    unarchive_task(first.pk)
    delete(second)
    for act in (lambda: keep_attempt(first.pk), lambda: merge_task(first, board.user)):
        with pytest.raises(OtherAttempt):
            act()
    assert landed(repository) == ["b"]


def test_an_attempt_that_is_deleted_after_a_refused_merge_leaves_the_way_free(board, repository):
    first, second = edited(board)
    with pytest.raises(ChangesMoved):
        merge_at_once(first, board.user, "another state", untested=True)
    delete(first)
    merge_at_once(second, board.user, untested=True)
    assert landed(repository) == ["b"]


@pytest.fixture
def origin(repository):
    origin = Checkout(repository.folder.with_name("origin"))
    repository.git("clone", "--bare", ".", str(origin.folder))
    repository.git("remote", "add", "origin", str(origin.folder))
    return origin


def test_a_push_that_another_attempt_overtakes_sends_nothing(board, repository, origin, monkeypatch):
    first, second = edited(board)
    monkeypatch.setattr(pushes, "_run_pre_push", lambda *_arguments: merge_task(second, board.user))
    with pytest.raises(OtherAttempt):
        push_task(first, board.user)
    assert (landed(repository), origin.branches()) == (["b"], ["main"])


@pytest.mark.both_databases
def test_a_push_that_the_remote_refuses_chooses_nothing(board, repository, origin):
    first, second = edited(board)
    origin.write({"hooks/pre-receive": "#!/bin/sh\nexit 1\n"})
    (hook := origin.folder / "hooks/pre-receive").chmod(0o755)
    # As for a key that may only read.
    repository.git("config", "remote.origin.receivepack", "echo Denied >&2; false")
    with pytest.raises(GitFailed, match="Denied"):
        push_task(first, board.user)
    repository.git("config", "--unset", "remote.origin.receivepack")
    with pytest.raises(GitFailed, match="hook declined"):
        push_task(first, board.user)
    run_round()
    assert archived(board, first, second) == [False, False]

    hook.chmod(0o644)
    push_task(second, board.user)
    assert (archived(board, first, second), origin.branches()) == (
        [True, False],
        [first_worktree(second).branch, "main"],
    )
    # A later refusal takes nothing back.
    hook.chmod(0o755)
    board.checkout(second).write({"b": "more"})
    with pytest.raises(GitFailed, match="hook declined"):
        push_task(second, board.user)
    unarchive_task(first.pk)
    with pytest.raises(OtherAttempt):
        keep_attempt(first.pk)


@pytest.mark.parametrize("doubt", ["a lost answer", "a second address"])
def test_a_failed_push_that_may_have_arrived_chooses_its_attempt(board, repository, origin, tmp_path, doubt):
    first, second = edited(board)
    if doubt == "a lost answer":
        refusing, script = origin, "echo ' ! [rejected]'; kill -9 $PPID"
    else:
        refusing, script = Checkout(tmp_path / "mirror"), "exit 1"
        repository.git("clone", "--bare", ".", str(refusing.folder))
        for each in (origin, refusing):
            repository.git("remote", "set-url", "--add", "--push", "origin", str(each.folder))
    refusing.write({"hooks/pre-receive": f"#!/bin/sh\n{script}\n"})
    (refusing.folder / "hooks/pre-receive").chmod(0o755)
    with pytest.raises(GitFailed):
        push_task(first, board.user)
    assert archived(board, first, second) == [False, True]


def test_a_push_holds_off_the_others_and_chooses_once_it_has_ended(board, monkeypatch):
    first, second = begin(board)
    # As after a kill during the push.
    monkeypatch.setattr(kept_attempt, "keep_pushed_attempts", lambda: None)
    with kept_attempt.claimed_push(first.pk):
        run_round()
        assert archived(board, first, second) == [False, False]
        with pytest.raises(OtherAttempt):
            keep_attempt(second.pk)
    run_round()
    assert archived(board, first, second) == [False, True]


@pytest.mark.both_databases
def test_a_choice_during_another_attempts_merge_is_refused(board, repository):
    first, second = edited(board)
    merging = Racer(lambda: merge_task(first, board.user), pause_at="INSERT INTO .kandev_workflow_merge")
    other = Racer(lambda: keep_attempt(second.pk))
    assert other.blocks()
    merging.result()
    with pytest.raises(OtherAttempt):
        other.result()
    assert (landed(repository), archived(board, first)) == (["a"], [False])


@pytest.mark.both_databases
def test_two_claims_under_different_locks_let_one_attempt_through(board):
    def claim(task):
        with contextlib.suppress(OtherAttempt), locked(tasks=[task.pk]) as locks:
            claim_push(locks.tasks[task.pk])

    first, second = begin(board)
    one = Racer(lambda: claim(first), pause_at='UPDATE "kandev_tasks_task"')
    other = Racer(lambda: claim(second))
    assert other.blocks()
    one.result(), other.result()
    assert list(Task.objects.filter(is_pushed=True)) == [first]
