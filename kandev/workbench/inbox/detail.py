"""What stands beside the list for one task: the agent's last words, and the answers that its status takes."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from django.utils.translation import gettext as _

from kandev.workbench.inbox.items import last_answers, takes_approval
from kandev.workbench.templatetags.task import work_mark
from kandev_forges.models import PullRequest
from kandev_queue.models import Entry, QueueState
from kandev_reviews.requests import has_worktree
from kandev_reviews.verdicts import opinion_of
from kandev_sessions.models import Message, Session
from kandev_tasks.abilities import SCRIPT_RUNNERS
from kandev_tasks.models import Task
from kandev_workflow.attempts.leads import group_of
from kandev_workflow.landings import landing_of
from kandev_workflow.models import State
from kandev_workflow.retests import steps_that_test
from kandev_workflow.status import Status, status_of
from kandev_worktrees.diff_status import diff_status_of

OUTPUT_CHARACTERS = 4000


@dataclass(frozen=True)
class Answer:
    """A button that makes one request: a socket action, or a method and a route."""

    label: str
    call: str
    body: dict[str, Any]
    # What to announce once it has worked.
    outcome: str
    key: str = ""

    @property
    def body_json(self) -> str:
        return json.dumps(self.body)


def detail_of(task: Task) -> dict[str, Any]:
    status, pull = status_of(task), PullRequest.objects.foremost([task.pk]).get(task.pk)
    sessions = list(task.sessions.select_related("agent", "queue_state"))
    current = next((each for each in sessions if each.is_current), None)
    session = next((each for each in sessions if each.pk == status.session_id), current)
    request = _pending_request(session) if session and status.cause == "asks" else None
    answers = list(_answers(task, status, session))
    diff = diff_status_of(task)
    group = group_of(task)
    # Approving one attempt would drop the others unseen.
    may_approve = not group and takes_approval(task, status, diff, pull)
    has_agent = any(each.is_authoring_agent for each in sessions)
    asked = next((answer.body_json for answer in answers if answer.key == "a"), request.pk if request else "")
    return {
        "task": task,
        "status": status,
        "diff_status": diff,
        "pull": pull,
        "group": group,
        "opinion": opinion_of(task.pk),
        "session": session,
        "pending": request,
        "words": Message.objects.filter(pk__in=last_answers([task.pk])).select_related("session__agent").first(),
        "output": failed_output(task) if status.state == State.NEEDS_YOU and not request else "",
        "answers": answers,
        "may_approve": may_approve,
        "is_finished": status.is_finished,
        "done_step": task.workspace.steps.filter(is_done=True).exclude(pk=task.step_id).first(),
        "may_reply": has_agent and not task.archived_at and not (request and "fields" in request.data),
        # What `a` would say yes to, besides the diff.
        "offer": "work" if may_approve else asked,
        "mark": work_mark(task),
    }


def _pending_request(session: Session) -> Message | None:
    own = session.messages.filter(turn_generation=session.queue_state.turn_generation)
    return own.filter(kind=Message.Kind.PERMISSION, status="pending").first()


def failed_output(task: Task) -> str:
    """Return the end of the last script's output, if it failed."""
    scripts = Message.objects.filter(session__task=task, session__agent__in=SCRIPT_RUNNERS)
    run = scripts.filter(kind=Message.Kind.PROMPT, turn_generation__isnull=False).last()
    if run is None or run.status != "failed":
        return ""
    said = scripts.filter(session=run.session_id, kind=Message.Kind.ANSWER, turn_generation=run.turn_generation).last()
    return said.text[-OUTPUT_CHARACTERS:].strip() if said else ""


def _answers(task: Task, status: Status, session: Session | None) -> Iterator[Answer]:
    if status.cause == "conflict":
        asked = _("The agent was asked to resolve the conflict")
        yield Answer(_("Ask the agent to resolve it"), f"POST /tasks/{task.pk}/changes/resolve", {}, asked, "t")
    if status.cause in ("loop", "tests_failed") and steps_that_test(task):
        yield Answer(_("Run tests"), f"POST /api/tasks/{task.pk}/run-tests", {}, _("The tests are running"), "t")
    if status.cause == "not_approved" and has_worktree(task):
        yield Answer(_("Review again"), f"POST /api/tasks/{task.pk}/reviews", {}, _("The review has started"), "t")
    if landing_of(task):
        yield Answer(_("Withdraw"), f"DELETE /api/tasks/{task.pk}/approve", {}, _("Approval withdrawn"))
    if status.cause == "stranded":
        held = Entry.objects.filter(session__task=task, state=Entry.State.WAITING).select_related("session").first()
        if held and held.session.is_author:
            body = {"session_incarnation_id": held.session.queue_incarnation_id}
            yield Answer(
                _("Make current"), f"POST /api/sessions/{held.session_id}/make-current", body, _("Resumed"), "t"
            )
    if session:
        yield from _queue_answers(status, session)


def _queue_answers(status: Status, session: Session) -> Iterator[Answer]:
    state = getattr(session, "queue_state", None) or QueueState()
    triplet = asdict(session.identity)
    turn = triplet | {"turn_generation": state.turn_generation}
    as_shown = triplet | {"shown": {"hold_generation": state.hold_generation}}
    if status.cause == "plan":
        yield Answer(_("Approve the plan"), "message.queue.approve_plan", turn, _("Plan approved"), "a")
    if status.cause == "silent":
        yield Answer(_("Stop"), "agent.cancel", turn, _("Stopped"))
    if status.cause not in ("paused", "cut_short") or (session.is_author and not session.is_current):
        return
    last = session.messages.filter(kind=Message.Kind.PROMPT, turn_generation__isnull=False).last()
    is_unfinished = last is not None and last.status != "completed" and not last.data.get("resent")
    if last and is_unfinished:
        yield Answer(_("Retry"), "message.queue.resend", as_shown | {"message_id": last.pk}, _("Prompt queued"), "t")
    if status.cause == "paused":
        label, key = (_("Skip it"), "") if is_unfinished else (_("Resume"), "t")
        yield Answer(label, "message.queue.auto_run.set", as_shown | {"enabled": True}, _("Resumed"), key)
