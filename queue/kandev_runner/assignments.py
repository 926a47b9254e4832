"""What a worker reads to decide its next step, and the writes around sending. Each takes a leased queue."""

import sys
from dataclasses import dataclass, field

from kandev.core.encrypted import is_readable
from kandev_queue.models import Turn
from kandev_queue.prompts import Prompt
from kandev_queue.session_queue import Queue
from kandev_queue.turns import cancel_turn, mark_sent, reserved_prompt
from kandev_runner.models import AgentContext
from kandev_runner.pipe import Launch
from kandev_runner.profiles import ASKING_VARIABLES
from kandev_sessions.models import Message
from kandev_tasks.models import AgentProfile
from kandev_workflow.step_prompts import shell_variables
from kandev_worktrees.sandbox_policy import SandboxPolicy

# The variables by which a profile names a mode of Goose or Codex.
MODE_VARIABLES = {"GOOSE_MODE", "INITIAL_AGENT_MODE"}


@dataclass(frozen=True)
class Assignment:
    """A reserved turn, with all that it takes to send it."""

    generation: int
    prompt: Prompt
    launch: Launch
    workspace_path: str
    approve_all: bool
    sandbox_policy: SandboxPolicy
    # A script gets the task's text in these variables, never in its own text.
    variables: dict[str, str] = field(default_factory=dict)
    # The task was handed over to this session, whose agent has yet to be briefed.
    needs_briefing: bool = False
    max_minutes: float | None = None
    converses: bool = True
    # The server's key cannot decrypt the profile's environment, so `launch` is empty.
    has_wrong_key: bool = False
    # The profile's model, for a prompt that names none.
    default_model: str = ""
    # It is a reviewer's turn, which must leave the task's files as they are.
    reviews: bool = False


@dataclass(frozen=True)
class NextAssignment:
    """A worker's next step: run this assignment or, with none, wait or end its agent."""

    assignment: Assignment | None
    # The session has ended or its task is archived, so its agent can be ended.
    dismissed: bool


def launch_of(profile: AgentProfile) -> Launch:
    if profile.abilities.built_in:
        # Without -P, a json.py in the task's folder would be imported in place of Python's.
        return Launch([sys.executable, "-P", "-m", "kandev_runner.shell"], {})
    if profile.approve_all:
        return Launch(profile.command, profile.env, profile.mode, profile.shares)
    asks = not profile.mode and not MODE_VARIABLES & set(profile.env)
    asking = {name: value for name, value in ASKING_VARIABLES.items() if asks or name not in MODE_VARIABLES}
    return Launch(profile.command, asking | profile.env, profile.mode, profile.shares, asks)


def start_next_assignment(queue: Queue) -> NextAssignment:
    """Open the next turn if the queue may start one, and return what the worker needs to send it."""
    # After `finish_turn`, this opens the next turn in the same transaction. The caller runs it, so nobody is woken.
    queue.start_next(wake=False)
    if queue.is_idle:
        return NextAssignment(None, bool(queue.task.archived_at or queue.session.ended_at))
    profile, workspace = queue.surroundings.agent, queue.surroundings.workspace
    prompt = reserved_prompt(queue)
    readable = is_readable(profile, "env")
    assignment = Assignment(
        queue.state.turn_generation,
        prompt,
        launch_of(profile) if readable else Launch([], {}),
        workspace.path,
        profile.approve_all,
        SandboxPolicy.of(workspace),
        {} if profile.abilities.converses else shell_variables(queue.task),
        queue.task.briefing_for == queue.session.pk and not prompt.is_command,
        max_minutes=workspace.max_turn_minutes,
        converses=profile.abilities.converses,
        has_wrong_key=not readable,
        reviews=not queue.session.is_author,
        default_model=profile.model,
    )
    return NextAssignment(assignment, False)


def read_context(queue: Queue) -> AgentContext | None:
    return AgentContext.objects.filter(session=queue.session).first()


def confirm_sending(queue: Queue, generation: int, context: AgentContext | None) -> bool:
    """Mark the turn as sent, and store the agent's session id. Before its first prompt, that id cannot be resumed."""
    confirmed = mark_sent(queue, generation)
    if confirmed and context:
        context.session = queue.session
        context.save()
    return confirmed


def reset_cost_total(queue: Queue) -> None:
    queue.state.cost_so_far = 0


def save_resume_id(queue: Queue, agent_session_id: str) -> None:
    AgentContext.objects.filter(session=queue.session).update(agent_session_id=agent_session_id)


def cancel_open_turn(queue: Queue, why: Turn.Cancel) -> None:
    """Cancel the open turn, if there is one. An earlier reason stays."""
    if (turn := queue.turn()) and not turn.cancel:
        cancel_turn(queue, turn, why)


def mark_briefed(queue: Queue) -> None:
    if queue.task.briefing_for == queue.session.pk:
        queue.task.write(briefing_for="")


def read_signals(queue: Queue, permission_ids: list[int]) -> tuple[str, dict[int, str]]:
    """Return why the open turn is to be cancelled, if it is, and the answers to these permission requests."""
    turn = queue.turn()
    answered = Message.objects.filter(pk__in=permission_ids, status="answered")
    return turn.cancel if turn else "", {message.pk: message.data["chosen"] for message in answered}
