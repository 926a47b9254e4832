"""One reply to each comment that the agent has worked on, posted by claim, act, confirm."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote, unquote

from django.utils import timezone
from django.utils.text import Truncator

from kandev.core.wakeups import announce
from kandev_forges.calls import ForgeRefused
from kandev_forges.clients import talking_to
from kandev_forges.clients.interface import Comment
from kandev_forges.descriptions import answers_of, as_quotation, last_words
from kandev_forges.models import Feedback, Forge, PullRequest
from kandev_tasks.workspaces import workspace_topic

Stage = Feedback.Stage

# Far longer than the call can last, since a busy forge may go on with it after it was given up.
CLAIM_LASTS = timedelta(minutes=5)
MARKER = re.compile(r"\s*<!-- kandev ([\w-]+) replies to (\S+) -->")
# Agents dress it up as a heading, a list's item or bold text.
OPENER = re.compile(
    r"^[ \t>#*_-]*(?:\d+\.[ *_]+)?reply to comment #?(\d{1,18})\b[^:\n]{0,80}(?::[*_]*|$)", re.IGNORECASE | re.MULTILINE
)
LONGEST_EXCERPT = 200


@dataclass(frozen=True)
class Marker:
    token: str
    key: str


def replied_to(comment: Comment) -> Marker | None:
    """Read the marker that a reply of Kandev's begins with. A person who quotes the reply begins with `>`."""
    found = MARKER.match(comment.text)
    return Marker(found[1], unquote(found[2])) if found else None


def parse_replies(answers: Iterable[str]) -> dict[int, str]:
    """Map each comment's number to what the agent last wrote for it."""
    found: dict[int, str] = {}
    for answer in answers:
        _before, *pieces = OPENER.split(answer)
        found |= {int(key): text.strip() for key, text in zip(pieces[::2], pieces[1::2], strict=True) if text.strip()}
    return found


def draft_replies(pull: PullRequest) -> None:
    """End the round, whose work the request now has: give each comment its reply. The task must be locked."""
    for row in pull.feedback.filter(stage=Stage.SENT):
        if row.kind == Feedback.Kind.COMMENT:
            row.write(stage=Stage.REPLY_DUE, reply=_reply_to(row, pull))
        else:
            row.write(stage=Stage.DONE)
        announce(workspace_topic(pull.task.workspace_id))


def _reply_to(row: Feedback, pull: PullRequest) -> str:
    assert row.sent_at
    words = parse_replies(answers_of(pull.task, row.sent_at).values_list("text", flat=True)).get(row.pk)
    # An agent that wrote no reply to it has still said what it did.
    words = words or OPENER.split(next(iter(last_words(pull.task, row.sent_at).values()), ""))[0].strip()
    # Outside a thread, nothing else says which comment this is about.
    about = (
        ""
        if row.handle
        else as_quotation(f"{row.name}: {Truncator(' '.join(row.text.split())).chars(LONGEST_EXCERPT)}")
    )
    unchanged = f"It changed no file{' in this repository' if pull.prefix else ''}, so the branch is still at"
    outcome = unchanged if pull.head == row.sent_head else "Its work is in"
    parts = [
        f"<!-- kandev {row.token} replies to {quote(row.key, safe='')} -->",
        about,
        "**An agent's reply, posted by Kandev:**",
        as_quotation(words) if words else "",
        f"{outcome} {pull.head}.",
    ]
    return "\n\n".join(filter(None, parts))


def post_replies(forge: Forge, pull: PullRequest) -> None:
    """Post those that are due. Read the comments first, which finds a reply that the original of this copy posted."""
    assert pull.number
    refusal = None
    with talking_to(forge) as client:
        for row in list(pull.feedback.filter(stage=Stage.REPLY_DUE)):
            own = Feedback.objects.filter(pk=row.pk)
            # Another runner may have taken it.
            if not own.filter(stage=Stage.REPLY_DUE).update(stage=Stage.REPLYING, claimed_at=timezone.now()):
                continue
            try:
                client.reply(pull.number, row.handle, row.reply)
            except ForgeRefused as error:
                own.filter(stage=Stage.REPLYING).update(stage=Stage.REPLY_DUE)
                # One thread that takes no reply must not hold back the others.
                refusal = error
            else:
                own.update(stage=Stage.REPLIED)
                announce(workspace_topic(forge.pk))
    if refusal:
        raise refusal


def confirm_replies(pull: PullRequest, comments: Sequence[Comment], trusted: Collection[str], read_at: datetime) -> int:
    """Find replies by their markers, and free the claims of those that never arrived. Count the rows that changed."""
    markers = [(marker, comment.author) for comment in comments if (marker := replied_to(comment))]
    # Anybody can write a marker, but not guess its token. A trusted one may be that of an earlier task.
    tokens = {marker.token for marker, _author in markers}
    keys = {marker.key for marker, author in markers if author in trusted}
    listed, count = {comment.id for comment in comments}, 0
    for row in pull.feedback.filter(kind=Feedback.Kind.COMMENT).exclude(stage=Stage.REPLIED):
        if row.token in tokens or row.key in keys:
            stage = Stage.REPLIED
        elif row.stage == Stage.REPLYING and row.claimed_at and row.claimed_at < read_at - CLAIM_LASTS:
            stage = Stage.REPLY_DUE if row.key in listed else Stage.DONE
        elif row.stage == Stage.REPLY_DUE and row.key not in listed:
            stage = Stage.DONE
        else:
            continue
        # A claim takes no lock, so it may be newer than this row.
        count += Feedback.objects.filter(pk=row.pk, stage=row.stage, claimed_at=row.claimed_at).update(stage=stage)
    return count
