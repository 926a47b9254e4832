"""Filters that turn a message's fields into what its template shows."""

import difflib
import json
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django import template
from django.utils.safestring import SafeString

from kandev.core.stored_text import translated
from kandev.core.terminal import CODE, plain
from kandev.workbench.colours import render_output
from kandev_runner.questions import QuestionForm, answers
from kandev_sessions.models import Message

register = template.Library()
register.filter("in_colour", render_output)
register.filter("answers", answers)
register.filter("translated", translated)

# A longer text is shown as its two ends, with a link to the whole.
MAX_SHOWN_CHARACTERS = 60_000
# Matching lines takes quadratic time at worst.
MAX_COMPARED_LINES = 3000
TERMINAL_CODE = CODE
TOOL_ICONS = {"read": "file", "edit": "edit", "delete": "trash", "search": "search", "execute": "terminal"}


@dataclass(frozen=True)
class Ends:
    start: str
    end: str


@register.filter
def markdown(text: str) -> SafeString:
    from kandev.workbench.markup import render_markdown  # imports the parser and Pygments

    return render_markdown(plain(text))


@register.filter
def ends(text: str) -> Ends | None:
    """None for a text that can be shown whole."""
    third = MAX_SHOWN_CHARACTERS // 3
    return Ends(text[:third], text[-third:]) if len(text) > MAX_SHOWN_CHARACTERS else None


@register.filter
def as_on_terminal(output: str) -> str:
    """Without colour codes, and with only the last state of a line that was written over, as by a progress bar."""
    return plain(output).rstrip()


@register.filter
def patch(diff: dict[str, str]) -> list[str]:
    """The lines of a unified diff."""
    old, new = diff["old_text"].splitlines(), diff["new_text"].splitlines()
    if len(old) + len(new) > MAX_COMPARED_LINES:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return list(islice(difflib.unified_diff(old, new, lineterm=""), 3, None))


@register.filter
def arguments(text: str) -> list[tuple[str, str]]:
    """A tool's input by name, so that a script reads in lines. Empty for input that was cut short or has no names."""
    try:
        named = json.loads(text)
    except (ValueError, RecursionError):
        return []
    pairs = named.items() if isinstance(named, dict) else ()
    return [(name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) for name, value in pairs]


@register.filter
def tool_icon(data: dict[str, Any]) -> str:
    return TOOL_ICONS.get(data.get("kind", ""), "settings")


@register.filter
def chosen_option(data: dict[str, Any]) -> dict[str, str] | None:
    return next((option for option in data["options"] if option["id"] == data.get("chosen")), None)


@register.filter
def question_form(message: Message) -> QuestionForm:
    return QuestionForm(message.data["fields"], auto_id=f"question-{message.pk}-%s")
