"""Asking for a review, and calling one off. A review is a prompt in a new session, which runs when the task rests."""

from typing import Any

from django.db.models import Q
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid
from kandev_queue.errors import TaskArchived
from kandev_queue.events import QueueEvent, publish
from kandev_queue.prompts import WORKFLOW, Prompt, Sender, checked
from kandev_queue.queues import Queues, locked_queues
from kandev_queue.session_queue import Queue
from kandev_queue.turns import withdraw
from kandev_reviews import sentences
from kandev_reviews.models import Review
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task
from kandev_tasks.placeholders import fill_in
from kandev_tasks.resumption import resume_task
from kandev_worktrees.lookups import NoWorktree, worktrees_of
from kandev_worktrees.models import Worktree

REQUEST = "Review the changes of this task."


def ask_for_review(
    task_id: str, by: User, agent: AgentProfile, prompt: str = "", model: str = "", effort: str = ""
) -> Review:
    """Have this agent review the task for a person. `prompt` says what to look for. A repeat gets the same review."""
    if not agent.abilities.converses:
        raise Invalid(_("Choose a reviewer other than Shell."))
    request = checked(Prompt(Sender.person(by), _request(prompt), model=model, effort=effort))
    same_words = Q(session__entries__content=request.content) | Q(session__messages__text=request.content)
    with locked_queues(tasks=[task_id]) as queues:
        task = queues.task(task_id)
        repeated = _reuse_or_cancel_reviews(queues, task, Q(same_words, session__agent=agent, asked_by=by))
        return repeated or _start(queues, task, agent, request, asked_by=by)


def repeat_step_review(task_id: str) -> Review:
    """Have the reviewer of the task's step look again."""
    with locked_queues(tasks=[task_id]) as queues:
        task = queues.task(task_id)
        if not task.step.reviews:
            raise Invalid(_("Name the agent that is to review the task."))
        repeated = _reuse_or_cancel_reviews(queues, task, Q(step_generation=task.transition_generation))
        return repeated or _start_for_step(queues, task)


def start_step_review(queues: Queues, task: Task) -> None:
    """Start the review of the step that the locked task has just entered, or say why there can be none."""
    if has_worktree(task):
        _start_for_step(queues, task)
    elif current := queues.current(task):
        current.record_notice(str(sentences.NO_WORKTREE), "error")


def cancel_reviews(queues: Queues, task: Task, **which: Any) -> None:
    """Take these reviews' prompts and retries out of their queues. A turn that has been sent is left to run."""
    reviewers = [queue for queue in queues.of(task) if not queue.session.is_author]
    for session_id in task.reviews.filter(**which).values_list("session", flat=True) if reviewers else ():
        queue = queues[session_id]
        withdraw(queue)
        queue.clear_timer()
        queue.soft_delete(queue.waiting)


def has_worktree(task: Task) -> bool:
    """Say whether the task has files of its own. In a shared folder, a diff would hold other people's work."""
    return worktrees_of(task.pk).filter(stage__in=[Worktree.Stage.CREATED, Worktree.Stage.READY]).exists()


def _reuse_or_cancel_reviews(queues: Queues, task: Task, same: Q) -> Review | None:
    """Return the review that is under way, if it is the same. Refuse another, and cancel any that is held."""
    if task.archived_at:
        raise TaskArchived
    if not has_worktree(task):
        raise NoWorktree(sentences.NO_WORKTREE)
    running = [queue.session for queue in queues.of(task) if _is_running(queue)]
    if repeated := task.reviews.filter(same, session__in=running, verdict="").first():
        return repeated
    if running:
        raise Conflict(_("%s is reviewing this task. Wait for it, or stop it.") % running[0].agent)
    cancel_reviews(queues, task)
    resume_task(task, answers_plan=False)
    return None


def _is_running(queue: Queue) -> bool:
    return not queue.session.is_author and (not queue.is_idle or queue.has_work)


def _request(prompt: str) -> str:
    return f"{REQUEST}\n\n{prompt}".strip()


def _start_for_step(queues: Queues, task: Task) -> Review:
    assert task.step.agent
    request = Prompt(WORKFLOW, _request(fill_in(task.step.prompt, task)))
    return _start(queues, task, task.step.agent, request, step_generation=task.transition_generation)


def _start(queues: Queues, task: Task, agent: AgentProfile, request: Prompt, **asker: Any) -> Review:
    session = Session.objects.create(kind=Session.Kind.AGENT, role=Session.Role.REVIEWER, task=task, agent=agent)
    queues.locks.sessions[session.pk] = session
    queues[session.pk].insert(request)
    publish(QueueEvent(task.workspace_id, task_id=task.pk))
    return Review.objects.create(task=task, session=session, **asker)
