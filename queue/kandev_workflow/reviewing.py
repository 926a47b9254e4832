"""A reviewer's words, as prompts for the task's agent."""

from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev.core.text import fenced
from kandev_queue.admission import admit
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.queues import locked_queues
from kandev_tasks.models import Task
from kandev_workflow.sessions import active_task, conversation, switch_to
from kandev_workflow.worktrees.changes import worktree_of


@dataclass(frozen=True)
class Comment:
    path: str
    line: int
    text: str
    # The line as the reviewer saw it, since the agent may have moved it by the time this runs.
    code: str = ""
    removed: bool = False

    def as_prompt(self) -> str:
        place = f"removed line {self.line} of the old" if self.removed else f"line {self.line} of"
        quoted = [fenced(self.code)] if self.code.strip() else []
        return "\n\n".join([f"Review comment on {place} {self.path}:", *quoted, self.text])


def add_comment(task: Task, sender: Sender, comment: Comment, client_queue_id: str = "") -> dict[str, Any]:
    return _tell_agent(task, Prompt(sender, comment.as_prompt()), client_queue_id)


def ask_to_resolve(task: Task, sender: Sender) -> dict[str, Any]:
    base = worktree_of(task).base_branch
    text = (
        f"This branch conflicts with {base}. Commit your work, merge {base} into it, resolve the conflicts and commit."
    )
    return _tell_agent(task, Prompt(sender, text, coalesce_key="resolve-conflicts"))


def _tell_agent(task: Task, prompt: Prompt, client_queue_id: str = "") -> dict[str, Any]:
    with locked_queues(tasks=[task.pk]) as queues:
        task = active_task(queues, task.pk)
        queue = conversation(queues, task)
        if queue is None:
            raise Invalid(_("This task has no agent to tell. Start a session with one other than Shell."))
        # During a Shell step it waits, as other prompts do.
        if task.step.abilities.converses:
            switch_to(queue)
    return admit(queue.identity, prompt, client_queue_id=client_queue_id)
