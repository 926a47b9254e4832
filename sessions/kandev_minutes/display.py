"""A recording's minutes as a reader gets them."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.utils.translation import gettext as _

from kandev.core.stale_edits import version_of
from kandev_minutes.models import Item, Minutes, Writer
from kandev_sessions.exports import clock, escaped_markdown, heading
from kandev_sessions.models import Session


@dataclass(frozen=True)
class Reading:
    minutes: Minutes
    items: list[Item]
    # Where the transcript would be sent now.
    destination: str | None

    @property
    def state(self) -> str:
        minutes = self.minutes
        return "writing" if minutes.due_at else "failed" if minutes.cause else "ready" if minutes.written_at else "none"

    @property
    def version(self) -> str:
        return version_of([item.version for item in self.items])

    @property
    def sections(self) -> list[tuple[Item.Kind, list[Item]]]:
        return [(kind, [item for item in self.items if item.kind == kind]) for kind in Item.Kind]


def reading_of(session: Session) -> Reading:
    # Read the row before its items, so that a job that ends in between still looks unfinished.
    minutes = Minutes.objects.defer("answers").filter(session=session).first() or Minutes(session=session)
    writer = Writer.objects.first()
    return Reading(
        minutes,
        list(Item.objects.filter(minutes=session.pk).select_related("task__workspace")),
        writer.destination if writer else None,
    )


def with_model_warning(item: Item) -> str:
    """Return an item's text for a task, with a warning if a model wrote it and no person edited it."""
    origin = _("This is an action item from minutes that a model wrote. It can be wrong.")
    return item.text if item.edited else f"{item.text}\n\n{origin}"


def as_markdown(session: Session, reading: Reading) -> Iterator[str]:
    yield f"# {escaped_markdown(heading(session))}\n\n"
    yield (
        escaped_markdown(_("Written by a model, %(model)s. It can be wrong.") % {"model": reading.minutes.model}) + "\n"
    )
    for kind, items in reading.sections:
        if items:
            yield f"\n## {kind.label}\n\n"
        for item in items:
            yield f"- {_timed(item.text, item.moment)}\n"
            for other in item.replaces:
                yield f"  - {_('In place of:')} {_timed(**other)}\n"


def _timed(text: str, moment: float | None) -> str:
    return escaped_markdown(text) + ("" if moment is None else f" ({clock(moment)})")
