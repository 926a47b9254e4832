"""What a person does with finished work: approve it for the merge line, withdraw it, or merge it at once."""

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.accounts import User
from kandev.core.errors import Conflict
from kandev_queue.queues import locked_queues
from kandev_reviews.requests import cancel_reviews
from kandev_tasks.attempt_landings import require_may_land
from kandev_tasks.models import Step, Task
from kandev_tasks.resumption import end_issue_hold, resume_task
from kandev_workflow.attempts.kept_attempt import keep_merged_attempts
from kandev_workflow.landings import Stage, join_line, landing_of, leave_line
from kandev_workflow.merge_line import record_landing, return_card
from kandev_workflow.models import DraftComment
from kandev_workflow.retests import has_passed, steps_that_test
from kandev_workflow.sessions import active_task
from kandev_workflow.status import status_of
from kandev_worktrees import sentences
from kandev_worktrees.changes import changes_of
from kandev_worktrees.diff_status import diff_status_of, measure_and_save_diff, refresh_diff_status
from kandev_worktrees.lookups import require_worktrees, worktrees_of
from kandev_worktrees.merge_checks import obstacle
from kandev_worktrees.merges import BaseMoved, CannotMerge, ChangesMoved, NothingToMerge, merge_task
from kandev_worktrees.models import Merge
from kandev_worktrees.unmerged_work import find_work


class NotTested(Conflict):
    code = "not_tested"
    message = gettext_lazy(
        "No test has passed on what would land. Approve the task, so that it is tested first, or merge it untested."
    )


def approve(
    task: Task, by: User, state: str = "", message: str = "", *, squash: bool = False, unseen: bool = False
) -> None:
    """Put the task in line for its base. `state` is that of the changes shown. A repeat changes nothing."""
    with locked_queues(tasks=[task.pk]) as queues:
        task, landing, busy = active_task(queues, task.pk), landing_of(task), queues.busy(task)
        require_may_land(task)
        is_approved = landing and (landing.diff_was_seen or (unseen and landing.approved_by_id))
        if unseen and not is_approved and not status_of(task).is_finished:
            raise CannotMerge(_("It has no finished changes to approve."))
        if not unseen:
            end_issue_hold(task)
        # The line may have merged the base in since, which gives the same work another state.
        if landing and is_approved and (state or diff_status_of(task).state) in landing.states:
            return
        _require_no_drafts(task, by)
        if busy and not (task.step.is_test and busy.session.agent_id == task.step.agent_id):
            raise CannotMerge(sentences.AGENT_WORKING)
    # A running test may have files of its own in the folder.
    now = (busy and diff_status_of(task).state) or _state_to_merge(task)
    if state not in ("", now):
        raise ChangesMoved
    with locked_queues(tasks=[task.pk]) as queues:
        task, landing = active_task(queues, task.pk), landing_of(task)
        fields = {"approved_by": by, "diff_was_seen": not unseen, "message": message, "squash": squash}
        resume_task(task)
        cancel_reviews(queues, task)
        if landing and now in landing.states:
            landing.write(**fields)
        else:
            join_line(task, _step_for_landed(task), states=[now], **fields)


def _require_no_drafts(task: Task, by: User) -> None:
    if DraftComment.objects.filter(task=task, author=by).exists():
        raise CannotMerge(_("You have unsent comments. Send or remove them first."))


def _state_to_merge(task: Task) -> str:
    """Look at the task's files, and refuse if they could not be merged."""
    require_worktrees(task)
    diff = diff_status_of(task)
    with changes_of(task) as changes:
        refresh_diff_status(diff, changes)
        if reason := obstacle(changes.with_work):
            raise CannotMerge(reason)
    if not diff.file_count and not find_work(worktrees_of(task.pk)):
        raise NothingToMerge(changes.base_names)
    return diff.state


def _step_for_landed(task: Task) -> Step | None:
    steps = Step.objects.filter(workspace=task.workspace_id)
    return steps.filter(merges_on_entry=True).first() or steps.filter(is_done=True).first()


def withdraw_approval(task_id: str) -> None:
    """Take the task out of line. A test that is running finishes, and a repeat changes nothing."""
    with locked_queues(tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        landing = landing_of(task)
        if landing is None:
            return
        if task.files_locked_for == Task.FileLock.MERGE:
            raise Conflict(_("The task is being merged, so it is too late to withdraw it."))
        landing.write(states=landing.states or [diff_status_of(task).state])
        leave_line(task, Stage.WITHDRAWN)
        if not queues.busy(task):
            return_card(queues, task, landing)


def merge_at_once(
    task: Task, by: User, state: str = "", message: str = "", *, squash: bool = False, untested: bool = False
) -> list[Merge]:
    """Merge the task without waiting in line. On a board with a test step, what lands must have passed it."""
    require_may_land(task)
    _require_no_drafts(task, by)
    tests = [] if untested else steps_that_test(task)
    if tests:
        require_worktrees(task)
        diff = measure_and_save_diff(task)
        if state not in ("", diff.state):
            raise ChangesMoved
        if diff.file_count and not has_passed(diff, tests):
            raise NotTested
        state = diff.state
    try:
        merged = merge_task(task, by, message, state, up_to_date=bool(tests), squash=squash)
    except BaseMoved:
        raise NotTested from None
    with locked_queues(tasks=[task.pk]) as queues:
        for now in queues.locks.tasks.values():
            cancel_reviews(queues, now)
            if (landing := landing_of(now)) and not queues.busy(now):
                record_landing(queues, now, landing)
    keep_merged_attempts()
    return merged
