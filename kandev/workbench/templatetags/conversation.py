"""Filters that turn a message's fields into what its template shows."""

import difflib
import json
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django import template
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from kandev.core.stored_text import translated
from kandev.core.terminal import plain
from kandev.workbench.colours import render_output
from kandev.workbench.fences import split_at_fences
from kandev_queue.plans import APPROVAL
from kandev_runner.questions import QuestionForm, answers
from kandev_sessions.models import Message
from kandev_sessions.tool_paths import PATH_ARGUMENTS, Link, TaskFolder

register = template.Library()
register.filter("in_colour", render_output)
register.filter("split_at_fences", split_at_fences)
register.filter("answers", answers)
register.filter("translated", translated)

# A longer text is shown as its two ends, with a link to the whole.
MAX_SHOWN_CHARACTERS = 60_000
# Matching lines takes quadratic time at worst.
MAX_COMPARED_LINES = 3000
TOOL_ICONS = {"read": "file", "edit": "edit", "delete": "trash", "search": "search", "execute": "terminal"}


@dataclass(frozen=True)
class Ends:
    start: str
    end: str


@dataclass(frozen=True)
class Title:
    """A tool call's title. Its `path` is left out where the link beside it says the same."""

    before: str
    link: Link | None = None
    path: str = ""
    after: str = ""


@dataclass(frozen=True)
class ProposedPlan:
    """An agent's request to carry out its plan, with its options by what they mean."""

    text: str
    approve: dict[str, str]
    revise: dict[str, str]
    others: list[dict[str, str]]


@register.filter
def markdown(text: str) -> SafeString:
    from kandev.workbench.markup import render_markdown  # imports the parser and Pygments

    return render_markdown(plain(text))


@register.filter
def ends(text: str) -> Ends | None:
    """Return the start and end of a long text, or None if it can be shown whole."""
    third = MAX_SHOWN_CHARACTERS // 3
    return Ends(text[:third], text[-third:]) if len(text) > MAX_SHOWN_CHARACTERS else None


@register.filter
def as_on_terminal(output: str) -> str:
    """Strip colour codes, and keep only the last state of an overwritten line, such as a progress bar."""
    return plain(output).rstrip()


@register.filter
def patch(diff: dict[str, str]) -> list[str]:
    """Return the lines of a unified diff."""
    old, new = diff["old_text"].splitlines(), diff["new_text"].splitlines()
    if len(old) + len(new) > MAX_COMPARED_LINES:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return list(islice(difflib.unified_diff(old, new, lineterm=""), 3, None))


@register.filter
def arguments(text: str) -> list[tuple[str, str]]:
    """List a tool's arguments by name. The list is empty for input that was cut short or has no names."""
    try:
        named = json.loads(text)
    except (ValueError, RecursionError):
        return []
    pairs = named.items() if isinstance(named, dict) else ()
    return [(name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) for name, value in pairs]


@register.filter
def tool_icon(data: dict[str, Any]) -> str:
    return TOOL_ICONS.get(data.get("kind", ""), "settings")


@register.simple_tag
def tool_title(folder: TaskFolder, call: Message) -> Title:
    text, kind = folder.shorten(call.text) or _("Tool call"), call.data.get("kind")
    link = next(iter(folder.links(call.data)), None) if kind != "execute" else None
    named = link and re.search(rf"(?<!\S)[`'\"]?{re.escape(link.path)}[`'\"]?(?![^\s:,])", text)
    if not named:
        return Title(text, link)
    verb = {"read": _("Read"), "edit": _("Edit")}.get(kind, _("Tool call"))
    return Title(text[: named.start()] or f"{verb} ", link, named[0], text[named.end() :])


@register.filter
def asked_for(request: Message, folder: TaskFolder) -> str:
    return folder.shorten_request(request.text, request.data) or _("Tool call")


@register.filter
def link_in(path: str, folder: TaskFolder) -> Link | None:
    return folder.link(path)


@register.filter
def other_links(data: dict[str, Any], folder: TaskFolder) -> list[Link]:
    """List the call's links, except those that already head a diff."""
    shown = {link.path for link in folder.links({"diffs": data.get("diffs", [])})}
    return [link for link in folder.links(data) if link.path not in shown]


@register.filter
def with_short_paths(pairs: list[tuple[str, str]], folder: TaskFolder) -> list[tuple[str, str]]:
    return [(name, folder.shorten(value) if name in PATH_ARGUMENTS else value) for name, value in pairs]


@register.filter
def proposed_plan(data: dict[str, Any]) -> ProposedPlan | None:
    text = dict(arguments(data.get("input", ""))).get("plan") if data.get("kind") == "switch_mode" else None
    first = {option["kind"]: option for option in reversed(data["options"])}
    approve, revise = first.get("allow_once"), first.get("reject_once")
    if not (text and approve and revise):
        return None
    return ProposedPlan(
        text, approve, revise, [option for option in data["options"] if option not in (approve, revise)]
    )


@register.filter
def chosen_option(data: dict[str, Any]) -> dict[str, str] | None:
    return next((option for option in data["options"] if option["id"] == data.get("chosen")), None)


@register.filter
def approves_plan(message: Message) -> bool:
    if message.data.get("kind") == "switch_mode" and message.kind == Message.Kind.PERMISSION:
        return (chosen_option(message.data) or {}).get("kind", "").startswith("allow")
    return message.kind == Message.Kind.PROMPT and message.text == APPROVAL


@register.filter
def question_form(message: Message) -> QuestionForm:
    return QuestionForm(message.data["fields"], auto_id=f"question-{message.pk}-%s")
