"""Putting an agent to work in one go: the task, its session and the first prompt."""

from django.db import transaction
from django.db.models import Exists, OuterRef

from kandev.core.accounts import User
from kandev_queue.admission import admit
from kandev_queue.models import Receipt
from kandev_queue.prompts import Prompt, Sender
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task, Workspace
from kandev_tasks.workspaces import locked_workspace
from kandev_workflow.sessions import start_session
from kandev_workflow.tasks import create_task


@transaction.atomic
def begin_session(user: User, task: Task, agent: AgentProfile, prompt: str = "", request_id: str = "") -> Session:
    session = start_session(task.pk, agent)
    if prompt.strip():
        admit(session.identity, Prompt(Sender.person(user), prompt), client_queue_id=request_id)
    return session


def begin_task(
    user: User,
    workspace: Workspace,
    title: str,
    prompt: str,
    agent: AgentProfile | None = None,
    *,
    description: str | None = None,
    request_id: str = "",
) -> Task:
    """The prompt is the description, unless one is given. Without an agent, the first step's own starts on the task.

    A repeated `request_id` gets the task whose first prompt carried it.
    """
    # A repeat may arrive while the first request is still at work.
    with locked_workspace(workspace.pk):
        receipts = Receipt.objects.filter(session__task=OuterRef("pk"), client_queue_id=request_id)
        if request_id and (earlier := workspace.tasks.filter(Exists(receipts)).first()):
            return earlier
        task = create_task(workspace, title, prompt if description is None else description, automate=agent is None)
        if agent:
            begin_session(user, task, agent, prompt, request_id)
        return task
