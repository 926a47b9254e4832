from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.events import Event, emit
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import Queue
from kandev_runner.questions import ACCEPT, clean_values
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message, Session
from kandev_tasks.loop_limit import reset_loop_limit


class AlreadyAnswered(Conflict):
    code = "already_answered"


def answer_permission(
    identity: SessionIdentity, user: User, message_id: int, option_id: str, values: Mapping[str, Any] | None = None
) -> Message:
    """Record a person's answer and wake the agent. The first answer wins. `values` fill in a question's form."""
    with locked_queue(identity) as queue:
        request = queue.session.messages.filter(kind=Message.Kind.PERMISSION, pk=message_id).first()
        if request is None:
            raise NotFound
        if request.status != "pending" or queue.session.state != Session.State.NEEDS_PERMISSION:
            raise AlreadyAnswered(_("This request has already been answered, or its turn has ended."))
        if option_id not in [option["id"] for option in request.data["options"]]:
            raise Invalid(_("The agent did not offer that option."))
        if "fields" in request.data and option_id == ACCEPT:
            request.data["values"] = clean_values(request.data["fields"], values or {})
        request.status = "answered"
        request.data |= {"chosen": option_id, "answered_by": user.username}
        queue.record(request)
        update_permission_state(queue)
        reset_loop_limit(queue.task, answers_plan=False)
        queue.wake_agent()
        return request


def read_values(queue: Queue, message_id: int) -> dict[str, Any]:
    values: dict[str, Any] = queue.session.messages.get(pk=message_id).data["values"]
    return values


def withdraw_permission(queue: Queue, message_id: int) -> None:
    """Cancel a request that the agent has withdrawn. An answer that came first stays."""
    for request in queue.session.messages.filter(pk=message_id, status="pending"):
        request.status = "cancelled"
        queue.record(request)
        update_permission_state(queue)


def update_permission_state(queue: Queue) -> None:
    """Keep a running session's state in step with its unanswered requests."""
    if queue.session.state in (Session.State.RUNNING, Session.State.NEEDS_PERMISSION):
        requests = queue.session.messages.filter(
            turn_generation=queue.state.turn_generation, kind=Message.Kind.PERMISSION
        )
        waiting = requests.filter(status="pending").exists()
        if waiting and queue.session.state == Session.State.RUNNING:
            emit(Event.PERMISSION, queue.task)
        queue.set_state(Session.State.NEEDS_PERMISSION if waiting else Session.State.RUNNING)
