"""Comments on a diff's lines, kept as drafts and then sent as prompts to the task's agent."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid
from kandev.core.stale_edits import check_version, version_of
from kandev.core.text import fenced
from kandev_queue.admission import admit
from kandev_queue.plans import open_plan
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.queues import locked_queues
from kandev_reviews.models import ReviewComment
from kandev_tasks.models import Task
from kandev_workflow.models import DraftComment
from kandev_workflow.sessions import active_task, author_queue, switch_to
from kandev_worktrees.lookups import worktrees_on_disk

MAX_DRAFTS = 200


@dataclass(frozen=True)
class Comment:
    path: str
    line: int
    text: str
    # The line as the reviewer saw it, since the agent may have moved it by the time this runs.
    code: str = ""
    removed: bool = False

    @classmethod
    def of(cls, row: DraftComment | ReviewComment) -> Self:
        return cls(row.path, row.line, row.text, row.code, row.removed)

    def as_prompt(self) -> str:
        place = f"removed line {self.line} of the old" if self.removed else f"line {self.line} of"
        quoted = [fenced(self.code)] if self.code.strip() else []
        return "\n\n".join([f"Review comment on {place} {self.path}:", *quoted, self.text])


def as_one_prompt(text: str, comments: Iterable[Comment]) -> str:
    return "\n\n---\n\n".join(filter(None, [text.strip(), *(comment.as_prompt() for comment in comments)]))


def add_comment(task: Task, sender: Sender, comment: Comment, client_queue_id: str = "") -> dict[str, Any]:
    return send_to_author(task, Prompt(sender, comment.as_prompt()), client_queue_id)


def drafts_of(task: Task, author: User) -> QuerySet[DraftComment]:
    return DraftComment.objects.filter(task=task, author=author).order_by("path", "line", "created_at")


def save_draft(task: Task, author: User, draft_id: str, comment: Comment, version: str | None) -> DraftComment:
    """Create or replace a draft comment. The caller chooses the id, so saving twice adds no second one."""
    with locked_queues(tasks=[task.pk]) as queues:
        task = active_task(queues, task.pk)
        if drafts_of(task, author).exclude(key=draft_id).count() >= MAX_DRAFTS:
            raise Invalid(_("A review has at most 200 comments. Send it, and start another."))
        # A repeat after a lost answer finds its own text.
        if stored := drafts_of(task, author).filter(key=draft_id).exclude(text=comment.text).first():
            check_version(version_of(stored.text), version)
        draft, _new = DraftComment.objects.update_or_create(
            task=task, author=author, key=draft_id, defaults=vars(comment)
        )
    return draft


def delete_draft(task: Task, author: User, draft_id: str, version: str | None) -> None:
    with locked_queues(tasks=[task.pk]):
        if stored := drafts_of(task, author).filter(key=draft_id).first():
            check_version(version_of(stored.text), version)
            stored.delete()


def send_drafts(
    task: Task, author: User, draft_ids: list[str] | None = None, text: str = "", client_queue_id: str = ""
) -> dict[str, Any]:
    """Queue these of the person's draft comments, or all of them, as one prompt. An empty list sends the text alone."""
    with locked_queues(tasks=[task.pk]):
        drafts = drafts_of(task, author) if draft_ids is None else drafts_of(task, author).filter(key__in=draft_ids)
        comments = [Comment.of(each) for each in drafts]
        is_reply = bool(text.strip())
        if not (comments or (is_reply and draft_ids == [])) or (draft_ids and len(comments) != len(set(draft_ids))):
            raise Conflict(_("These comments were sent or removed already."))
        drafts.delete()
        prompt = Prompt(Sender.person(author), as_one_prompt(text, comments))
        return send_to_author(task, prompt, client_queue_id, is_reply=is_reply)


def ask_to_resolve(task: Task, sender: Sender, source: str = "", place: str = "") -> dict[str, Any]:
    return send_to_author(task, Prompt(sender, conflict_prompt(task, source, place), coalesce_key="resolve-conflicts"))


def conflict_prompt(task: Task, source: str = "", place: str = "") -> str:
    """Write the prompt. `place` is the path of the repository that `source` is in, if the task has several."""
    worktrees = worktrees_on_disk(task)
    bases = " and ".join(f"{each.base_branch} in {each.name}" for each in worktrees if each.prefix)
    if bases and not source:
        return (
            f"This branch conflicts with one of its bases: {bases}. In each repository that lacks commits of its base, "
            "commit your work, merge the base into it, resolve the conflicts and commit."
        )
    base, where = source or worktrees[0].base_branch, place and f" in {place}"
    return (
        f"This branch conflicts with {base}{where}. Commit your work, merge {base} into it, resolve the conflicts "
        "and commit."
    )


def send_to_author(task: Task, prompt: Prompt, client_queue_id: str = "", *, is_reply: bool = False) -> dict[str, Any]:
    """Queue a prompt for the task's agent, and make that agent current unless a Shell step is under way.

    A reply answers whatever has stopped the task. It runs ahead of paused prompts, and revises a plan that is open.
    """
    with locked_queues(tasks=[task.pk]) as queues:
        task = active_task(queues, task.pk)
        queue = author_queue(queues, task)
        if queue is None:
            raise Invalid(_("This task has no agent to tell. Start a session with one other than Shell."))
        script = queues.current(task)
        has_stopped = is_reply and not queues.busy(task) and not (script and (script.has_work or script.state.goes_on))
        # During a Shell step it waits, as other prompts do.
        if task.step.abilities.converses or has_stopped:
            switch_to(queue)
        if is_reply and (plan := open_plan(task, queue.session)):
            planning = Prompt.of_message(plan, prompt.sender)
            prompt = replace(prompt, plan_mode=True, model=planning.model, effort=planning.effort)
    return admit(queue.identity, prompt, client_queue_id=client_queue_id, past_pause=is_reply)
