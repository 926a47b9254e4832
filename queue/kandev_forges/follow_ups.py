"""What Kandev does for a task with nobody pressing: push it, open its request, give the agent a round, and reply.

`advance` reads the rows and takes the next steps, so it goes on from wherever a kill or another runner left them.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from filelock import Timeout

from kandev.core.errors import Conflict, NotFound, Refusal
from kandev.core.stored_text import joined, to_columns
from kandev.core.wakeups import announce
from kandev_forges import sentences
from kandev_forges.calls import ForgeRefused, ForgeUnreachable
from kandev_forges.connections import forge_of
from kandev_forges.feedback import conflict_with, read_logs, rows_that_fit, send_feedback, settle_sent
from kandev_forges.models import Feedback, Forge, PullRequest, PushFailure
from kandev_forges.pull_request_sync import save_problem, try_sync_pull_request
from kandev_forges.pull_requests import OnItsWay, open_pull_request
from kandev_forges.pushes import PushRejected, take_in_pushes
from kandev_forges.replies import draft_replies, post_replies
from kandev_forges.standing import AT_REST, ROUNDS, Standing, update_standing
from kandev_git.checkpoints.restore_plan import CannotRestore
from kandev_git.commands import GitFailed
from kandev_queue.prompts import WORKFLOW, WORKFLOW_NAME
from kandev_queue.queues import Queues, locked_queues
from kandev_sessions.locks import locked
from kandev_tasks.models import Task
from kandev_tasks.resumption import resume_task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.moves import try_move
from kandev_workflow.retests import has_passed, steps_that_test
from kandev_workflow.status_rules import CUT_SHORT
from kandev_workflow.transitions import Move, apply_move
from kandev_worktrees.changes import changes_of
from kandev_worktrees.diff_status import refresh_diff_status
from kandev_worktrees.hooks import HookRefused
from kandev_worktrees.lock_paths import lock_on
from kandev_worktrees.lookups import NoWorktree, WorktreeMissing, worktrees_on_disk
from kandev_worktrees.merges import ChangesMoved, MergeConflict
from kandev_worktrees.models import DiffStatus, Worktree
from kandev_worktrees.remotes import push_remote
from kandev_worktrees.sandboxes.exchange import try_exchange

LONGEST_WAIT = timedelta(minutes=30)


def start_following_up(workspace_id: str) -> None:
    """Turn the forge's `follows_up` on, for the template. It refuses a workspace that has no forge."""
    forge_of(workspace_id).write(follows_up=True)


def due_pushes() -> QuerySet[Task]:
    """Select the tasks that wait in a step to be pushed, but for those whose last try has only just failed."""
    resting = PushFailure.objects.filter(
        ~Exists(Forge.objects.filter(pk=OuterRef("task__workspace"), saved_at__gt=OuterRef("failed_at"))),
        task=OuterRef("pk"),
        generation=OuterRef("transition_generation"),
        retry_at__gt=timezone.now(),
    )
    is_cut_short = Exists(CUT_SHORT.filter(task=OuterRef("pk")))
    return Task.objects.filter(AT_REST, ~Exists(resting), ~is_cut_short, push_due=True, held_for="")


def advance(task_id: str) -> None:
    """Read the task's pull requests if it has any, and do all that is due."""
    # Two runners would each take the other's push for a failure. A crash frees the lock.
    with suppress(Timeout, NotFound), lock_on(task_id, "follow-up").acquire(blocking=False):
        read = [try_sync_pull_request(row) for row in PullRequest.objects.followed().filter(task=task_id)]
        _settle_sent(task_id)
        if (now := _standing(task_id)).owes_push and now.is_at_rest and _is_time(now):
            _push(now)
        if all(read):
            _follow_up(task_id)
            _finish_task(task_id)
        update_standing(task_id)


def _standing(task_id: str, pull: PullRequest | None = None) -> Standing:
    if (task := Task.objects.select_related("workspace", "step").filter(pk=task_id).first()) is None:
        raise NotFound
    now = Standing.of(task)
    return replace(now, pull=next((each for each in now.pulls if each == pull), None)) if pull else now


def _is_unmoved(queues: Queues, seen: Standing) -> bool:
    """Say whether nobody has moved the locked task, or given it work, while git or the forge answered."""
    task = queues.task(seen.task.pk)
    return task.transition_generation == seen.task.transition_generation and Standing.of(task).is_at_rest


# Pushing


def _is_time(now: Standing) -> bool:
    failure = now.failure
    return (
        not failure or failure.retry_at <= timezone.now() or bool(now.forge and now.forge.saved_at > failure.failed_at)
    )


def _push(now: Standing) -> None:
    try:
        move = _push_or_send_back(now)
    except (Conflict, OSError) as error:
        _record_failure(now, error)
        return
    with locked_queues(tasks=[now.task.pk]) as queues:
        task = queues.task(now.task.pk)
        PushFailure.objects.filter(task=task).delete()
        if not _is_unmoved(queues, now):
            return
        if move is None and task.push_due and task.step.on_done:
            move = Move(task.step.on_done, WORKFLOW)
        task.write(push_due=False)
        announce(workspace_topic(task.workspace_id))
        if move:
            try_move(queues, task, move)


def _push_or_send_back(now: Standing) -> Move | None:
    """Push the task and return None, or return the move that sends it back to be tested or mended."""
    task, diff, tests = now.task, now.diff, steps_that_test(now.task)
    forge_of(task.workspace_id)
    with changes_of(task) as changes:
        refresh_diff_status(diff, changes)
    if not diff.file_count and not now.open_pull:
        if any(pull.has_landed for pull in now.pulls):
            return None
        raise Conflict(sentences.NOTHING_NEW)
    if any(pull.state == PullRequest.State.CLOSED for pull in now.awaited) and _last_mover(task) == WORKFLOW_NAME:
        raise Conflict(sentences.WAS_CLOSED)
    # On a board with no test step, the forge's checks are all the tests that a round can have.
    if (tests or not now.is_in_round) and not (tests and has_passed(diff, tests)):
        if tests and (diff.has_passed or diff.verdict == DiffStatus.Verdict.CHANGED or not task.push_due):
            return Move(tests[0], WORKFLOW)
        raise Conflict(sentences.NOT_TESTED % diff.verdict.label)
    try:
        open_pull_request(task, None, state=diff.state)
    except HookRefused as refusal:
        if not (tests and tests[-1].on_failure):
            raise
        return Move(tests[-1].on_failure, WORKFLOW, failure=str(refusal))
    except PushRejected:
        if now.open_pull is None:
            raise
        for own in now.each():
            if own.open_pull and (conflicts := _take_in_pushes(own.open_pull)):
                if own.can_follow_up and own.has_rounds_left and _unsent(conflicts):
                    _send_round(own, conflicts)
                raise
    except ChangesMoved:
        pass
    else:
        return None
    # The files are no longer those that passed.
    if tests:
        return Move(tests[0], WORKFLOW)
    with changes_of(task) as changes:
        state = changes.state
    open_pull_request(task, None, state=state)
    return None


def _last_mover(task: Task) -> str | None:
    return task.step_changes.values_list("moved_by", flat=True).last()


def _worktree_for(pull: PullRequest) -> Worktree:
    return next(each for each in worktrees_on_disk(pull.task) if each.prefix == pull.prefix)


def _take_in_pushes(pull: PullRequest) -> list[Feedback]:
    """Merge in what others have pushed to the branch. If that conflicts, return an unsaved row that says so."""
    worktree = _worktree_for(pull)
    try:
        take_in_pushes(worktree, pull)
    except MergeConflict:
        remote = push_remote(worktree)
        head = remote.git.commit(remote.tracking(worktree.remote_branch))
        return [conflict_with(pull, f"{remote.name}/{worktree.remote_branch}", head)]
    return []


def _record_failure(seen: Standing, error: Exception) -> None:
    problem, parts = to_columns(str(error))
    forge = Forge.objects.filter(pk=seen.task.workspace_id).first()
    is_limited = (
        isinstance(error, ForgeRefused) and forge and forge.trouble in (Forge.Trouble.AWAY, Forge.Trouble.LIMIT)
    )
    may_pass = bool(is_limited) or isinstance(error, ForgeUnreachable | OnItsWay | GitFailed | CannotRestore)
    with locked_queues(tasks=[seen.task.pk]) as queues:
        if not _is_unmoved(queues, seen):
            return
        now = Standing.of(task := queues.task(seen.task.pk))
        last = now.failure
        tries = last.tries + 1 if last else 1
        wait = min(timedelta(seconds=settings.FORGE_POLL_SECONDS) * 2 ** min(tries - 1, 20), LONGEST_WAIT)
        PushFailure(
            task=task,
            generation=task.transition_generation,
            state=now.diff.state,
            problem=problem,
            problem_parts=parts,
            is_output=isinstance(error, GitFailed | HookRefused | OSError),
            may_pass=may_pass,
            tries=tries,
            retry_at=timezone.now() + wait,
        ).save()
        announce(workspace_topic(task.workspace_id))
        if (last is None or last.problem != problem) and (queue := queues.current(task)):
            queue.record_notice(joined(" ", sentences.NOT_PUSHED, str(error)), "error")


# Rounds


def _settle_sent(task_id: str) -> None:
    if Feedback.objects.filter(pull_request__task=task_id, stage=Feedback.Stage.SENT).exists():
        with locked(tasks=[task_id]):
            if (now := _standing(task_id)).is_at_rest:
                for pull in now.pulls:
                    settle_sent(pull)


def _follow_up(task_id: str) -> None:
    problems = dict.fromkeys(_standing(task_id).open_pulls, "")
    # The agent has one round at a time, so every request's is finished before the next begins.
    for part in (_finish_round, _start_round):
        for pull in problems:
            try:
                part(pull)
            except Refusal as error:
                problems[pull] = str(error)
    for pull, problem in problems.items():
        if problem != pull.loop_problem:
            save_problem(pull, "loop_problem", problem)


def _finish_round(pull: PullRequest) -> None:
    """Reply, once the agent has done and the requests have its work."""
    if (now := _standing(pull.task_id, pull)).is_in_round:
        with locked(tasks=[pull.task_id]):
            now = _standing(pull.task_id, pull)
            is_pushed = now.diff.state and not (now.is_unpushed or now.task.push_due)
            if now.open_pull and is_pushed and now.is_at_rest and not now.is_stuck:
                # A person may have sent more, and taken it out of the queue again.
                settle_sent(now.open_pull)
                draft_replies(now.open_pull)
    if now.forge and now.forge.follows_up and now.open_pull:
        post_replies(now.forge.at(pull.address), now.open_pull)


def _start_round(pull: PullRequest) -> None:
    now = _standing(pull.task_id, pull)
    if not (now.is_round_due and now.open_pull):
        return
    # What others have pushed may be what a check or a comment is about.
    is_own = now.open_pull.head == now.open_pull.pushed_commit
    conflicts = [] if is_own else _take_in_pushes(now.open_pull)
    _send_round(now, [*_unsent(conflicts), *now.due])


def _unsent(conflicts: list[Feedback]) -> list[Feedback]:
    same = Feedback.objects.filter
    return [row for row in conflicts if not same(pull_request=row.pull_request, key=row.key, head=row.head).exists()]


def _send_round(seen: Standing, due: list[Feedback]) -> None:
    forge, pull = seen.forge, seen.open_pull
    assert forge
    assert pull
    rows = rows_that_fit(due)
    if any(row.kind == Feedback.Kind.CONFLICT for row in rows):
        try_exchange(_worktree_for(pull), every_ref=True)
    logs = read_logs(forge.at(pull.address), rows, pressed=False)
    with locked_queues(tasks=[pull.task_id]) as queues:
        if _is_unmoved(queues, seen):
            task = queues.task(pull.task_id)
            # Each round starts the count of its moves afresh, or the loop limit would end the rounds early.
            task.write(automatic_moves={ROUNDS: task.automatic_moves.get(ROUNDS, 0) + 1})
            Feedback.objects.bulk_create(row for row in rows if row.pk is None)
            send_feedback(forge, pull, rows, logs, WORKFLOW)


# The end


def _finish_task(task_id: str) -> None:
    """Move a task whose requests are merged to the step for done tasks, unless it has work that they lacked."""
    now = _standing(task_id)
    due = [pull.token for pull in now.pulls if pull.done_due]
    own = PullRequest.objects.filter(task=task_id, token__in=due, done_due=True)
    if not (due and now.is_at_rest) or now.awaited:
        return
    with suppress(NoWorktree, WorktreeMissing), changes_of(now.task) as changes:
        refresh_diff_status(now.diff, changes)
        # Until the local base has the merge, Changes may go on showing it.
        merged = {
            pull.prefix
            for pull in now.pulls
            if pull.ended_early and not pull.has_landed and not pull.lacks(changes.state)
        }
        if any(part.every_file and part.prefix not in merged for part in changes.parts):
            own.update(has_files=False, compared_state=changes.state)
            return
    with locked_queues(tasks=[task_id]) as queues:
        task = queues.task(task_id)
        if _is_unmoved(queues, now) and own.update(done_due=False):
            resume_task(task)
            if not task.step.is_done and (done := task.workspace.steps.filter(is_done=True).first()):
                apply_move(queues, task, Move(done, WORKFLOW, has_landed=True))
