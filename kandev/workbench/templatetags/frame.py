"""Tags that every template has without loading them."""

from dataclasses import dataclass
from datetime import datetime

from django import template
from django.http import HttpRequest
from django.templatetags.static import static
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.translation import gettext as _

from kandev.core.accounts import signed_in

register = template.Library()


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("workbench/icons.svg"), name
    )


@register.simple_tag
def when(moment: datetime) -> str:
    """A time that frame.js rewrites into the reader's time zone."""
    text = date_format(moment, "SHORT_DATETIME_FORMAT")
    return format_html('<time datetime="{}" data-local>{} UTC</time>', moment.isoformat(), text)


@dataclass(frozen=True)
class Section:
    icon: str
    label: str
    url: str
    current: bool


@register.simple_tag
def sections(request: HttpRequest) -> list[Section]:
    first = request.path.split("/")[1]
    found = [
        Section("home", _("Home"), "/", first == ""),
        Section("board", _("Board"), "/board", first in ("board", "tasks")),
        Section("sessions", _("Sessions"), "/sessions", first in ("sessions", "recordings")),
        Section("routing", _("Routing"), "/routing", first == "routing"),
        Section("settings", _("Settings"), "/settings", first == "settings"),
    ]
    may_route = signed_in(request).has_perm("kandev_routing.classify")
    return [section for section in found if may_route or section.url != "/routing"]
