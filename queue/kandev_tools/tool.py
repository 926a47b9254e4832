"""What every tool has. A subclass's docstring and fields are what the agent reads about it."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, field_validator

from kandev.core.text import storable
from kandev_queue.queues import locked_queues
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.models import Task
from kandev_workflow.sessions import active_task

Json = dict[str, Any]


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid")
    only_reads: ClassVar = False
    # It starts no work and loses none, so an agent need not ask a person first.
    is_harmless: ClassVar = False
    # It must not take up a database thread.
    runs_git: ClassVar = False

    @field_validator("*", mode="before")
    @classmethod
    def _storable(cls, value: Any) -> Any:
        return storable(value) if isinstance(value, str) else value

    def run(self, caller: SessionIdentity) -> Json:
        raise NotImplementedError


def own_task(caller: SessionIdentity) -> Task:
    with locked_queues(caller) as queues:
        return active_task(queues, caller.task_id)
