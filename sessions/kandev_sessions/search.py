"""Finding sessions. Search narrows what the list already shows, and so never reaches spoken words."""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, tzinfo

from django.contrib.auth import get_user_model
from django.db.models import Func, Prefetch, Q, QuerySet, Value
from django.db.models.lookups import Contains

from kandev.core.accounts import User
from kandev_sessions.case_fold import Folded, Unaccented
from kandev_sessions.models import Session, Share, Speaker, Tag, Track
from kandev_sessions.tags import clean_tags
from kandev_tasks.models import Task


def find_sessions(
    user: User,
    *,
    q: str = "",
    kind: str = "",
    tags: Iterable[str] = (),
    first_day: date | None = None,
    last_day: date | None = None,
    words: str = "",
    zone: tzinfo = UTC,
) -> QuerySet[Session]:
    """Select the user's sessions that pass every filter, newest first.

    `q` is one piece of text. Each of `words` may be anywhere, with any accents. The days are those of `zone`.
    """
    sessions = Session.objects.visible_to(user)
    if kind:
        sessions = sessions.filter(kind=kind)
    for tag in clean_tags(tags):
        sessions = sessions.filter(pk__in=Tag.objects.filter(owner=user, text=tag).values("session"))
    if first_day:
        sessions = sessions.filter(started_at__gte=datetime.combine(first_day, time.min, zone))
    if last_day:
        sessions = sessions.filter(started_at__lte=datetime.combine(last_day, time.max, zone))
    if q:
        sessions = sessions.filter(_mentions(user, q, Folded))
    for word in set(words.split()):
        sessions = sessions.filter(_mentions(user, word, lambda text: Unaccented(Folded(text))))
    return sessions.order_by("-started_at", "-id")


def _mentions(user: User, text: str, fold: Callable[[str | Value], Func]) -> Q:
    def has(field: str) -> Q:
        return Q(Contains(fold(field), fold(Value(text))))

    others = get_user_model().objects.filter(has("username")).exclude(pk=user.pk)
    tasks = Task.objects.visible_to(user)
    return (
        has("title")
        | has("description")
        | has("channel_name")
        | Q(task__in=tasks.filter(has("title") | Q(workspace__members__in=others)))
        | Q(maker__in=others)
        | Q(pk__in=Share.objects.filter(user__in=others).values("session"))
        | Q(pk__in=Track.objects.filter(has("display_name")).values("session"))
        | Q(pk__in=Speaker.objects.filter(has("display_name")).values("session"))
        | Q(pk__in=Tag.objects.filter(has("text"), owner=user).values("session"))
    )


def prefetches(user: User) -> list["str | Prefetch[str]"]:
    """List what to prefetch so that showing any number of sessions takes the same few queries."""
    return [
        "task__workspace__members",
        "maker",
        Prefetch("tracks", Track.objects.select_related("account", "tie__user")),
        Prefetch("speakers", Speaker.objects.select_related("account")),
        Prefetch("shares", Share.objects.select_related("user").order_by("pk")),
        Prefetch("tags", Tag.objects.filter(owner=user), to_attr="own_tags"),
    ]
