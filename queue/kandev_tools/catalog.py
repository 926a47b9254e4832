"""The tools about the board, and which tools each session has."""

from typing import Annotated, ClassVar

from django.db import transaction
from django.db.models import QuerySet
from pydantic import Field, StringConstraints

from kandev.core.errors import Invalid, NotFound
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.models import PendingMove
from kandev_queue.prompts import MAX_CHARACTERS, Sender
from kandev_queue.status import with_prompt_counts
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Session
from kandev_tasks.models import Step, Task
from kandev_tools.agent_prompts import send_prompt
from kandev_tools.conversations import latest_messages, one_message
from kandev_tools.review_tools import AddReviewComment, ReadDiff, SubmitReview
from kandev_tools.tool import Json, Tool, own_task
from kandev_workflow.moves import request_move
from kandev_workflow.tasks import create_task

PAGE = 100
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class GetTask(Tool):
    """Read the Kandev task that you are working on: its title, description and step, and the steps of its board."""

    only_reads: ClassVar = True

    def run(self, caller: SessionIdentity) -> Json:
        task = own_task(caller)
        pending = PendingMove.objects.filter(session__task=task).values_list("to_step__name", flat=True)
        return _describe(Task.objects.filter(pk=task.pk))[0] | {
            "description": task.description,
            "pending_move": pending.first(),
            "steps": [step.name for step in task.workspace.steps.all()],
        }


class ListTasks(Tool):
    """List the open tasks on this Kandev board, newest first, 100 at a time."""

    only_reads: ClassVar = True
    step: str = Field("", max_length=200, description="Only the tasks in the step of this name.")
    offset: int = Field(0, ge=0, lt=2**31, description="How many to skip.")

    def run(self, caller: SessionIdentity) -> Json:
        task = own_task(caller)
        tasks = (_step(task, self.step) if self.step else task.workspace).tasks.filter(archived_at=None)
        return {"tasks": _describe(tasks, self.offset), "total": tasks.count()}


class ReadConversation(Tool):
    """Read what people, agents and scripts have said on your Kandev task, in all of its sessions.

    It gives the latest messages, oldest first, each cut to 2,000 characters.
    """

    only_reads: ClassVar = True
    before: int = Field(0, ge=0, lt=2**53, description="For earlier messages: the `before` that the last call gave.")
    message_id: int = Field(0, ge=0, lt=2**53, description="Read this one message in full, 20,000 characters a call.")
    offset: int = Field(0, ge=0, lt=2**30, description="With message_id: the `offset` that the last call gave.")

    def run(self, caller: SessionIdentity) -> Json:
        task = own_task(caller)
        return (
            one_message(task, self.message_id, self.offset) if self.message_id else latest_messages(task, self.before)
        )


class MoveTask(Tool):
    """Move your task to another step of its Kandev board. The move takes effect when your turn ends."""

    step: Name = Field(description="The step's name, as get_task lists it.")
    prompt: str = Field("", max_length=MAX_CHARACTERS, description="A prompt for the agent of that step.")

    def run(self, caller: SessionIdentity) -> Json:
        step = _step(own_task(caller), self.step)
        deferred = request_move(caller.task_id, step.pk, Sender.agent(caller.task_id), self.prompt, caller)
        return {"step": step.name, "deferred": deferred}


class CreateTask(Tool):
    """Add a task to the first step of this Kandev board. No agent starts on it until a person says so."""

    title: Name
    description: str = Field("", max_length=MAX_LONG_TEXT)

    def run(self, caller: SessionIdentity) -> Json:
        workspace = own_task(caller).workspace
        with transaction.atomic():
            task = create_task(workspace, " ".join(self.title.split()), self.description, automate=False)
            # Check the caller again, under a lock that lasts until the commit. The workspace's lock goes first.
            own_task(caller)
        return _describe(Task.objects.filter(pk=task.pk))[0]


class SendPrompt(Tool):
    """Queue a prompt for the agent of another task on this Kandev board. You get no reply."""

    task_id: Name = Field(description="The other task's id, as list_tasks gives it.")
    prompt: str = Field(max_length=MAX_CHARACTERS)

    def run(self, caller: SessionIdentity) -> Json:
        if not own_task(caller).workspace.tasks.filter(pk=self.task_id).exists():
            raise NotFound("This board has no task with that id. See list_tasks.")
        entry = send_prompt(caller, self.task_id, self.prompt)
        return {"entry_id": entry["id"], "position": entry["position"]}


TOOLS: dict[str, type[Tool]] = {
    "get_task": GetTask,
    "list_tasks": ListTasks,
    "move_task": MoveTask,
    "create_task": CreateTask,
    "send_prompt": SendPrompt,
    "read_conversation": ReadConversation,
}
# None of them moves a task or prompts an agent, so a reviewer acts through its verdict alone.
REVIEWERS_TOOLS: dict[str, type[Tool]] = {
    "get_task": GetTask,
    "read_conversation": ReadConversation,
    "read_diff": ReadDiff,
    "add_review_comment": AddReviewComment,
    "submit_review": SubmitReview,
}


def tools_of(caller: SessionIdentity) -> dict[str, type[Tool]]:
    is_reviewer = Session.objects.filter(pk=caller.session_id, role=Session.Role.REVIEWER).exists()
    return REVIEWERS_TOOLS if is_reviewer else TOOLS


def _step(task: Task, name: str) -> Step:
    steps = list(task.workspace.steps.all())
    step = next((step for step in steps if step.is_named(name)), None)
    if step is None:
        raise Invalid(f"There is no such step. Choose from: {', '.join(step.name for step in steps)}.")
    return step


def _describe(tasks: QuerySet[Task], offset: int = 0) -> list[Json]:
    newest = with_prompt_counts(tasks).order_by("-created_at", "pk")
    names = ("id", "title", "step", "queued_prompt_count")
    rows = newest.values_list("id", "title", "step__name", names[-1])[offset : offset + PAGE]
    return [dict(zip(names, row, strict=True)) for row in rows]
