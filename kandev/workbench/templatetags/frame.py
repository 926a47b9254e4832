"""Tags that every template has without loading them."""

from dataclasses import dataclass
from datetime import datetime

from django import template
from django.http import HttpRequest
from django.templatetags.static import static
from django.urls import reverse
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.translation import gettext as _

from kandev.core.accounts import signed_in
from kandev_minutes.apps import MinutesConfig
from kandev_minutes.models import Writer
from kandev_notifications.apps import NotificationsConfig
from kandev_recordings.apps import RecordingsConfig
from kandev_routing.models import CLASSIFY, MediaRequest, SeerrConnection, Server
from kandev_sessions.models import Session
from kandev_tasks.models import Task, Workspace

register = template.Library()


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("workbench/icons.svg"), name
    )


@register.simple_tag
def module(path: str) -> str:
    # Drawn before its scripts have run, a page has dead buttons, and a Delete that does not ask.
    return format_html('<script type="module" blocking="render" src="{}"></script>', static(path))


@register.simple_tag
def when(moment: datetime) -> str:
    """Render a time that frame.js rewrites into the reader's time zone."""
    text = date_format(moment, "SHORT_DATETIME_FORMAT")
    return format_html('<time datetime="{}" data-local>{} UTC</time>', moment.isoformat(), text)


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    current: bool
    icon: str = ""


@register.simple_tag
def sections(request: HttpRequest, task: Task | str, workspace: Workspace | str) -> list[Link]:
    """List the navigation's links. Board leads to the page's own workspace; `task` and `workspace` may be ""."""
    first = request.path.split("/")[1]
    on_board = first in ("board", "workspaces", "tasks")
    workspace_id = getattr(task, "workspace_id", None) or getattr(workspace, "pk", None)
    # An admin may be editing the steps of a workspace whose board they cannot see.
    is_own = (
        on_board and workspace_id and Workspace.objects.visible_to(signed_in(request)).filter(pk=workspace_id).exists()
    )
    board = reverse("board", args=[workspace_id]) if is_own else "/board"
    # A meeting's page and an agent's transcript share their address.
    meeting = first in ("meetings", "recordings") or getattr(request, "shows_meeting", False)
    found = [
        Link(_("Home"), "/", first == "", "home"),
        Link(_("Board"), board, on_board, "board"),
        Link(_("Sessions"), "/sessions", first == "sessions" and not meeting, "sessions"),
        Link(str(RecordingsConfig.section_name), "/meetings", meeting, "microphone"),
        Link(_("Routing"), "/routing", first == "routing", "routing"),
        Link(_("Settings"), "/settings", first == "settings", "settings"),
    ]
    unused = {link.url for link in unused_sections(request)}
    if not signed_in(request).has_perm(CLASSIFY):
        found = [section for section in found if section.url != "/routing"]
    return [section for section in found if section.current or section.url not in unused]


@register.simple_tag
def unused_sections(request: HttpRequest) -> list[Link]:
    """List the parts that stay out of the navigation until they are used or set up. Home and Settings lead to them."""
    user, links = signed_in(request), []
    recordings = Session.objects.filter(task=None)
    if not (Writer.objects.exists() or (recordings.exists() and recordings.visible_to(user).exists())):
        links.append(Link(str(RecordingsConfig.section_name), "/meetings", False, "microphone"))
    if user.has_perm(CLASSIFY) and not any(model.objects.exists() for model in (Server, MediaRequest, SeerrConnection)):
        links.append(Link(_("Routing"), "/routing", False, "routing"))
    return links


@register.simple_tag
def settings_tabs(request: HttpRequest) -> list[Link]:
    tabs = {"notifications": str(NotificationsConfig.verbose_name), "prompts": _("Prompts")}
    tabs |= {"tokens": _("Tokens"), "account": _("Account")}
    if signed_in(request).is_superuser:
        tabs = {"minutes": str(MinutesConfig.verbose_name)} | tabs
        tabs = {"agents": _("Agents"), "workspaces": _("Workspaces"), "people": _("People")} | tabs
    urls = {reverse(f"settings-{name}"): label for name, label in tabs.items()}
    return [Link(label, url, request.path.startswith(url)) for url, label in urls.items()]
