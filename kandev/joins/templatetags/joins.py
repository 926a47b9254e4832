from django import template

from kandev.core.accounts import User
from kandev.joins.dictation import MAX_SECONDS
from kandev_recordings.extra import audio_installed
from kandev_tasks.models import Workspace

register = template.Library()


@register.simple_tag
def dictation_seconds() -> int:
    """Return how long a dictation may be, or 0 on a server that cannot transcribe."""
    return MAX_SECONDS if audio_installed() else 0


@register.filter
def has_workspace(user: User) -> bool:
    return Workspace.objects.visible_to(user).exists()


@register.simple_tag
def workspaces_of(user: User) -> list[Workspace]:
    return list(Workspace.objects.visible_to(user))
