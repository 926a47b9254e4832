"""Putting an agent to work in one go: the task, its session and the first prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.accounts import User
from kandev.core.errors import Invalid
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.admission import admit
from kandev_queue.attachments import claim
from kandev_queue.prompts import Prompt, Sender, checked
from kandev_queue.queues import locked_queues
from kandev_sessions.models import Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Step, Task, Workspace
from kandev_workflow.sessions import start_session
from kandev_workflow.sources import Source
from kandev_workflow.tasks import create_task

CHOICES = ("model", "effort", "plan_mode")


class NoFirstPrompt(Invalid):
    message = gettext_lazy(
        "Attachments, a model, an effort and planning go with a first prompt. Start with one, or leave them out."
    )


@dataclass(frozen=True)
class Extras:
    """What goes with a first prompt besides its words."""

    attachment_ids: Sequence[str] = ()
    model: str = ""
    effort: str = ""
    plan_mode: bool = False

    def on(self, prompt: Prompt) -> Prompt:
        return replace(prompt, **{name: getattr(self, name) for name in CHOICES})


NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Choice:
    """The agent that a task is started with. These are fields of `Task`."""

    agent: AgentProfile
    model: str = ""
    effort: str = ""
    keeps_agent: bool = False

    @property
    def fields(self) -> dict[str, Any]:
        return vars(self) if self.agent.abilities.converses else {}


def named_choice(workspace: Workspace, step: Step | None, agent: AgentProfile, extras: Extras) -> Choice:
    """Describe an agent that a person named. The one that the board would have taken leaves later steps their own."""
    return Choice(agent, extras.model, extras.effort, keeps_agent=agent.pk != boards_agent(workspace, step))


def boards_agent(workspace: Workspace, step: Step | None = None) -> str | None:
    """Return the id of the agent that writes the code in this step, or else in the first step that has one."""
    return next((each.agent_id for each in [step, *workspace.steps.all()] if each and each.names_author), None)


def usual_agent(workspace: Workspace) -> str:
    """Return the agent that last started here, else any. Shell comes last: it would run a sentence as a script."""
    used = Session.objects.filter(task__workspace=workspace).authoring_agents().order_by("-started_at")
    others = AgentProfile.objects.conversing()
    return used.values_list("agent", flat=True).first() or others.values_list("pk", flat=True).first() or SHELL


def starts_by_itself(step: Step | None) -> bool:
    """Say whether this step has both an agent and a prompt for it."""
    return bool(step and step.agent_id and step.prompt.strip() and not step.reviews)


def starting_step(workspace: Workspace) -> Step | None:
    """Return the first step that puts an agent to work, for a form to preselect."""
    steps = workspace.steps.all()
    return next((step for step in steps if starts_by_itself(step) and step.abilities.converses), None)


def default_agent(workspace: Workspace) -> AgentProfile:
    """Choose the agent for a prompt that names none, in a step that starts none."""
    agent = AgentProfile.objects.get(pk=usual_agent(workspace))
    if not agent.abilities.converses:
        raise Invalid(_("The only agent is Shell, which would run these words as a script. Name it if you mean that."))
    return agent


@transaction.atomic
def begin_session(user: User, task: Task, agent: AgentProfile, prompt: str = "", extras: Extras = NO_EXTRAS) -> Session:
    session = start_session(task.pk, agent)
    if prompt.strip() or extras.attachment_ids:
        admit(session.identity, extras.on(Prompt(Sender.person(user), prompt)), extras.attachment_ids)
    elif extras != NO_EXTRAS:
        raise NoFirstPrompt
    return session


@transaction.atomic
def begin_first_session(user: User, task: Task, agent: AgentProfile, prompt: str, extras: Extras) -> Session:
    """Start a task that was added to the board, with the agent that a person names now."""
    chosen = named_choice(task.workspace, task.step, agent, extras)
    if agent.pk == task.agent_id and not (extras.model or extras.effort):
        chosen = replace(chosen, model=task.model, effort=task.effort)
    chosen = replace(chosen, keeps_agent=True) if task.attempt_group_id else chosen
    Task.objects.filter(pk=task.pk).update(**chosen.fields)
    return begin_session(user, task, agent, prompt, extras)


def begin_task(
    user: User,
    workspace: Workspace,
    title: str,
    prompt: str,
    agent: AgentProfile | None = None,
    *,
    description: str | None = None,
    extras: Extras = NO_EXTRAS,
    source: Source | None = None,
    chosen: Choice | None = None,
    **placing: Any,
) -> Task:
    """Create a task, and queue the prompt for this agent. Without an agent, the step starts the task.

    The prompt is the description, unless one is given. A source's text comes first in both. `chosen` is what a person
    asked for by name. `placing` goes to `create_task`.
    """
    step = placing.get("step") or workspace.steps.first()
    if chosen is None and (first := agent or (step.agent if step and starts_by_itself(step) else None)):
        chosen = Choice(first, extras.model, extras.effort)
    placing |= chosen.fields if chosen else {}
    if source:
        description = source.described(description or "")
        # Shell would run the forge's words.
        if agent and agent.abilities.converses:
            prompt = "\n\n".join(filter(None, (description, prompt)))
    if agent is None:
        # The step's agent sees the person's prompt only through the description.
        description = "\n\n".join(filter(None, (description, prompt)))
        if len(description) > MAX_LONG_TEXT:
            raise Invalid(_("This step takes the prompt as the description, which holds at most 20,000 characters."))
    elif description is None:
        description = prompt[:MAX_LONG_TEXT]
    with transaction.atomic():
        task = create_task(workspace, title, description, automate=agent is None, source=source, **placing)
        if agent:
            begin_session(user, task, agent, prompt, extras)
        elif extras != NO_EXTRAS:
            _add_to_steps_prompt(user, task, extras)
        return task


def _add_to_steps_prompt(user: User, task: Task, extras: Extras) -> None:
    """Add the extras to the step's prompt. Call this in the transaction that queued it, before a runner can read it."""
    with locked_queues(tasks=[task.pk]) as queues:
        queue = queues.current(queues.task(task.pk))
        if queue and (entry := queue.entries.first()):
            files = claim(queue, Sender.person(user), extras.attachment_ids)
            queue.rewrite(entry, checked(replace(extras.on(entry.prompt), attachments=files)))
        else:
            raise NoFirstPrompt
