"""The tasks and the commands that the palette offers."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import F
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.accounts import User, signed_in
from kandev.workbench.templatetags.frame import settings_tabs
from kandev_search.titles import has_words, ids_with_words
from kandev_tasks.models import Task, Workspace

MOST_TASKS = MOST_COMMANDS = 6


@dataclass(frozen=True)
class Command:
    label: str
    url: str
    icon: str
    # The workspace or the page that it belongs to.
    place: str = ""


def find_tasks(user: User, typed: str) -> list[Task]:
    """List the tasks with these words in their title: open ones first, and of those the latest to move."""
    tasks = Task.objects.visible_to(user).order_by(F("archived_at").desc(nulls_first=True), "-entered_at")
    if typed:
        tasks = tasks.filter(pk__in=ids_with_words(tasks, typed, "title")[:MOST_TASKS])
    return list(tasks.select_related("workspace", "step")[:MOST_TASKS])


def find_commands(request: HttpRequest, typed: str, workspace_id: str) -> list[Command]:
    found = [each for each in _commands(request, workspace_id) if has_words(f"{each.label} {each.place}", typed)]
    return found[:MOST_COMMANDS]


def _commands(request: HttpRequest, workspace_id: str) -> Iterator[Command]:
    """Yield every command, those of the workspace in view first."""
    user = signed_in(request)
    workspaces = sorted(Workspace.objects.visible_to(user), key=lambda each: each.pk != workspace_id)
    for workspace in workspaces[:1]:
        yield from _workspace_commands(user, workspace)
    yield Command(_("Home"), "/", "home")
    yield Command(_("Sessions"), "/sessions", "sessions")
    yield Command(_("Meetings"), "/meetings", "microphone")
    if user.has_perm("kandev_routing.classify"):
        yield Command(_("Routing"), "/routing", "routing")
    for workspace in workspaces[1:]:
        yield from _workspace_commands(user, workspace)
    for tab in settings_tabs(request):
        yield Command(tab.label, tab.url, "settings", _("Settings"))


def _workspace_commands(user: User, workspace: Workspace) -> list[Command]:
    pages = [
        (_("Board"), "board", "board"),
        (_("New tasks from a list"), "board-new-tasks", "plan"),
        (_("Schedules"), "schedules", "clock"),
        (_("Archived tasks"), "archived-tasks", "archive"),
    ]
    if user.is_superuser:
        pages += [(_("Edit steps"), "steps", "settings"), (_("Workspace settings"), "settings-workspace", "settings")]
    new = Command(_("New task"), reverse("task-new", query={"workspace": workspace.pk}), "plus", workspace.name)
    return [
        new,
        *(Command(label, reverse(name, args=[workspace.pk]), icon, workspace.name) for label, name, icon in pages),
    ]
