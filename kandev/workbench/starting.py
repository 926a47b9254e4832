"""Putting an agent to work in one go: the task, its session and the first prompt."""

from django.db import transaction

from kandev.core.accounts import User
from kandev_queue.admission import admit
from kandev_queue.prompts import Prompt, Sender
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task, Workspace
from kandev_workflow.sessions import start_session
from kandev_workflow.tasks import create_task


@transaction.atomic
def begin_session(user: User, task: Task, agent: AgentProfile, prompt: str = "") -> Session:
    session = start_session(task.pk, agent)
    if prompt.strip():
        admit(session.identity, Prompt(Sender.person(user), prompt))
    return session


@transaction.atomic
def begin_task(user: User, workspace: Workspace, title: str, prompt: str, agent: AgentProfile | None = None) -> Task:
    """The prompt is the task's description too. Without an agent, the first step's own starts on it."""
    task = create_task(workspace, title, prompt, automate=agent is None)
    if agent:
        begin_session(user, task, agent, prompt)
    return task
