"""What an agent is told when a task is handed over to it. It is put together as its next prompt is sent."""

from collections.abc import Iterable

from kandev.core.errors import Refusal
from kandev.core.terminal import plain
from kandev.core.text import fenced
from kandev_queue.leavers import UNSENT
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_workflow.worktrees.changes import changes_of

ACCOUNT_CHARACTERS = 12_000
MESSAGE_CHARACTERS = 2000
MOST_MESSAGES = 100
MOST_FILES = 100


def briefing(identity: SessionIdentity) -> str:
    """It runs git, so call it outside any transaction."""
    task = Task.objects.select_related("workspace").filter(pk=identity.task_id).first()
    if task is None:
        raise SessionNotFound
    parts = [
        "You are taking this task over from another agent. Its work so far is in your folder.",
        f"Task: {task.title}",
        task.description,
    ]
    if account := _account(task, identity.session_id):
        parts += [
            "The latest of its conversation follows, for reference only. The read_conversation tool has all of it.",
            fenced(account),
        ]
    if files := _changed_files(task):
        parts += ["Files changed so far:", fenced(files)]
    return "\n\n".join([*filter(None, parts), "What to do now:"])


def _account(task: Task, own_session_id: str) -> str:
    said = Message.objects.filter(session__task=task, kind__in=[Message.Kind.PROMPT, Message.Kind.ANSWER])
    said = said.exclude(session=own_session_id).exclude(status=UNSENT).select_related("session__agent")
    return "\n\n".join(reversed(_within_budget(map(_line, said.reverse()[:MOST_MESSAGES].iterator(10)))))


def _line(message: Message) -> str:
    text, half = plain(message.text).strip(), MESSAGE_CHARACTERS // 2
    if len(text) > MESSAGE_CHARACTERS:
        text = f"{text[:half]} […] {text[-half:]}"
    if message.kind == Message.Kind.ANSWER:
        return f"{message.session.agent}: {text}"
    return f"{message.sender} (prompt, {message.status}): {text}"


def _within_budget(lines: Iterable[str]) -> list[str]:
    kept, room = [], ACCOUNT_CHARACTERS
    for line in lines:
        if (room := room - len(line)) < 0:
            break
        kept.append(line)
    return kept


def _changed_files(task: Task) -> str:
    try:
        with changes_of(task) as changes:
            lines = [f"{file.status} {file.name[:200]}" for file in changes.files[:MOST_FILES]]
            more = changes.file_count - len(lines)
    except Refusal:
        # Outside git there is no list, and the prompt can do without.
        return ""
    return "\n".join([*lines, f"and {more} more"] if more else lines)
