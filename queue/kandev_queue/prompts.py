"""What a prompt is, and how large it may be. No database here."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import User
from kandev.core.errors import Invalid
from kandev.core.senders import RESERVED_NAMES
from kandev_sessions.models import Message

MAX_CHARACTERS = 200_000
MAX_ATTACHMENTS = 10
MAX_ATTACHMENT_BYTES = 100 * 2**20
MAX_REFERENCES = 100
MAX_CONTEXT_FILES = 200

AGENT_NAME, WORKFLOW_NAME = RESERVED_NAMES
# One word after the slash. With a second slash or a dot it is a path, and so are the folders that every system has.
COMMAND = re.compile(r"\s*/(?!(?:bin|dev|etc|home|lib|mnt|opt|proc|root|srv|sys|tmp|usr|var)(?!\S))\w[\w:-]*(?!\S)")
KEPT_WITH_MESSAGE = ("attachments", "entity_references", "context_files", "model", "plan_mode")
# Kept and shown only when they are set.
OPTIONS = ("effort", "offered_command")


@dataclass(frozen=True, slots=True)
class Sender:
    """An account, the agent of a task, or the workflow."""

    name: str
    account_id: int | None = None
    task_id: str = ""

    @classmethod
    def person(cls, user: User) -> "Sender":
        return cls(user.username, account_id=user.pk)

    @classmethod
    def agent(cls, task_id: str) -> "Sender":
        return cls(AGENT_NAME, task_id=task_id)

    @property
    def is_person(self) -> bool:
        return self.account_id is not None

    @property
    def is_agent(self) -> bool:
        return self.name == AGENT_NAME

    def same_as(self, other: "Sender") -> bool:
        """Compare senders by account or task, so a change of username does not matter. The workflow matches nobody."""
        return (self.is_person or self.is_agent) and (self.account_id, self.task_id) == (
            other.account_id,
            other.task_id,
        )


WORKFLOW = Sender(WORKFLOW_NAME)


class AttachedFile(TypedDict):
    attachment_id: str
    name: str
    mime_type: str
    size: int


@dataclass(frozen=True, slots=True)
class Prompt:
    sender: Sender
    content: str = ""
    attachments: Sequence[AttachedFile] = ()
    entity_references: Sequence[dict[str, Any]] = ()
    context_files: Sequence[str | dict[str, Any]] = ()
    model: str = ""
    # The agent only plans, and its plan waits for a person's approval.
    plan_mode: bool = False
    coalesce_key: str = ""
    # It may run while its session is not current, if the current one has nothing to start.
    aside: bool = False
    # How hard the model is to think, in the agent's own terms.
    effort: str = ""
    # It looks like a path, as /speckit.plan does, but starts with a command that its agent offers.
    offered_command: bool = False

    @classmethod
    def of_message(cls, message: Message, sender: Sender) -> "Prompt":
        kept = message.data.keys() & {*KEPT_WITH_MESSAGE, *OPTIONS}
        return cls(sender, message.text, **{key: message.data[key] for key in kept})

    def as_message(self, status: str, turn_generation: int | None = None) -> Message:
        return Message(
            kind=Message.Kind.PROMPT,
            text=self.content,
            data={name: getattr(self, name) for name in KEPT_WITH_MESSAGE}
            | {name: value for name in OPTIONS if (value := getattr(self, name))},
            status=status,
            sender=self.sender.name,
            account_id=self.sender.account_id,
            turn_generation=turn_generation,
        )

    @property
    def is_command(self) -> bool:
        """Say whether it is a command such as /compact, which an agent recognises only at the start of a prompt."""
        return self.offered_command or COMMAND.match(self.content) is not None


class Excess(enum.Enum):
    TEXT = _("A prompt holds at most 200,000 characters.")
    ATTACHMENTS = _("A prompt holds at most 10 attachments, of 100 MiB together.")
    REFERENCES = _("A prompt holds at most 100 references and 200 context files.")


def excess(prompt: Prompt) -> Excess | None:
    if len(prompt.attachments) > MAX_ATTACHMENTS or sum(a["size"] for a in prompt.attachments) > MAX_ATTACHMENT_BYTES:
        return Excess.ATTACHMENTS
    if len(prompt.entity_references) > MAX_REFERENCES or len(prompt.context_files) > MAX_CONTEXT_FILES:
        return Excess.REFERENCES
    return Excess.TEXT if len(prompt.content) > MAX_CHARACTERS else None


def checked(prompt: Prompt) -> Prompt:
    if not prompt.content.strip() and not prompt.attachments:
        raise Invalid(_("Write a prompt or attach a file."))
    if too_much := excess(prompt):
        raise Invalid(too_much.value)
    return prompt
