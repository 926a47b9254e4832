"""From a meeting to work: passages of a transcript become a prompt."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from django.db import transaction
from django.shortcuts import get_object_or_404
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid
from kandev.core.idempotency import create_once
from kandev_queue.admission import admit
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.queues import locked_queues
from kandev_recordings.display.provenance import provenance
from kandev_sessions.exports import clock
from kandev_sessions.models import Session
from kandev_sessions.passages import passages
from kandev_sessions.transcripts import transcript_of
from kandev_tasks.models import AgentProfile, Task, Workspace
from kandev_workflow.sessions import start_session
from kandev_workflow.task_start import Extras, begin_task


@dataclass(frozen=True)
class Excerpt:
    instruction: str
    # Names the recording and links to the first passage's moment.
    source: str
    quotation: str

    @property
    def prompt(self) -> str:
        return f"{self.instruction}\n\n{self.source}\n\n{self.quotation}"


def excerpt_of(session: Session, keys: Collection[str], instruction: str, page_url: str, zone: tzinfo) -> Excerpt:
    wanted = set(keys)
    chosen = [
        (block.speaker.display_name, passage)
        for block in transcript_of(session).blocks
        for passage in passages(session, block)
        if passage.key in wanted
    ]
    if not wanted or wanted != {passage.key for _name, passage in chosen}:
        raise Conflict(_("The transcript has changed. Reload the page and select the words again."))
    source = provenance(session, zone)
    # One line each, so that nothing said can pass for the instruction.
    lines = (f"> [{clock(passage.start)}] {name}: {' '.join(passage.text.split())}" for name, passage in chosen)
    return Excerpt(instruction, f"{source}\n{page_url}?t={chosen[0][1].start:.2f}", "\n>\n".join(lines))


def queue_on_new_task(
    user: User,
    excerpt: Excerpt,
    workspace: Workspace,
    agent: AgentProfile | None,
    request_id: str,
    extras: Extras,
    base_branch: str,
) -> Session:
    title = Truncator(excerpt.instruction.partition("\n")[0].strip()[:200]).chars(80)
    fields: dict[str, Any] = {"description": f"{excerpt.instruction}\n\n{excerpt.source}", "base_branch": base_branch}

    def make() -> str:
        task = begin_task(user, workspace, title, excerpt.prompt, _require_conversing(agent), extras=extras, **fields)
        return task.sessions.get().pk

    key = f"excerpt {user.pk} {workspace.pk} {request_id} {excerpt.prompt}"
    return get_object_or_404(Session, pk=create_once(key, make)[0] if request_id else make())


@transaction.atomic
def queue_on_task(
    user: User, excerpt: Excerpt, task: Task, agent: AgentProfile | None, request_id: str, extras: Extras
) -> Session:
    """Queue the excerpt on the task's current session or, if it has none, on a new one with this agent."""
    with locked_queues(tasks=[task.pk]) as queues:
        current = queues.current(queues.task(task.pk))
    agent = _require_conversing(current.session.agent if current else agent)
    session = current.session if current else start_session(task.pk, agent)
    admit(session.identity, extras.on(Prompt(Sender.person(user), excerpt.prompt)), client_queue_id=request_id)
    return session


def _require_conversing(agent: AgentProfile | None) -> AgentProfile:
    if agent is None:
        raise Invalid(_("Choose an agent."))
    if not agent.abilities.converses:
        raise Invalid(_("Shell would run these words as a script. Choose a task with an agent."))
    return agent
