"""An agent's Markdown as HTML that can run nothing and load nothing."""

import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import nh3
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

# Some lexers take quadratic time on odd input.
MAX_HIGHLIGHTED_CHARACTERS = 8000
# A table's short rows are filled out to its width, so a small text can ask for millions of cells.
MAX_CELLS = 20_000
# Parsing takes time by the line and by the sign. 60,000 characters of a manual take 3,000 steps.
MAX_LINES, MAX_STEPS = 4000, 15_000
# For an unknown name, Pygments would search every installed package.
LANGUAGES = {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}
ADDRESS = re.compile(r"""(https?://[^\s<>"]*[^\s<>".,:;!?')\]])""")
TAGS = "a blockquote br code em hr li ol p pre s span strong table tbody td th thead tr ul"

CLEANER = nh3.Cleaner(
    tags=set(TAGS.split()),
    attributes={"a": {"href"}, "ol": {"start"}, "p": {"class"}, "span": {"class"}},
    set_tag_attribute_values={"a": {"target": "_blank"}, "pre": {"class": "code"}},
    url_schemes={"http", "https", "mailto"},
    # An agent's relative links name files, and here would lead to this server's own routes.
    url_relative="deny",
)


# A streaming answer is rendered again and again, with the same blocks at its start.
@lru_cache(maxsize=32)
def _highlighted(code: str, language: str) -> str:
    return highlight(code, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True))


def _code(code: str, language: str, attributes: str) -> str:
    return (
        _highlighted(code, language)
        if language.lower() in LANGUAGES and len(code) <= MAX_HIGHLIGHTED_CHARACTERS
        else ""
    )


def _text(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    """Render text, with bare addresses as links."""
    text = tokens[index].content
    if tokens[index].level and tokens[index - 1].type == "link_open":
        return escape(text)
    pieces = enumerate(ADDRESS.split(text))
    return "".join(format_html('<a href="{0}">{0}</a>', piece) if at % 2 else escape(piece) for at, piece in pieces)


def _image(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    """Render an image as a link, since loading it would tell its host whatever the agent put in the address."""
    source = tokens[index].attrGet("src")
    return format_html('<a href="{}">{}</a>', source, tokens[index].content or source)


class TooIntricate(Exception):
    pass


def _count_step(state: Any, *rest: Any) -> bool:
    """Count the parser's steps, and raise past the limit. This rule runs first and matches nothing."""
    state.env["steps"] = state.env.get("steps", 0) + 1
    if state.env["steps"] > MAX_STEPS:
        raise TooIntricate
    return False


PARSER = MarkdownIt("js-default", {"breaks": True, "highlight": _code, "maxNesting": 20})
PARSER.block.ruler.before("table", "count", _count_step)
PARSER.inline.ruler.before("text", "count", _count_step)
PARSER.add_render_rule("text", _text)
PARSER.add_render_rule("image", _image)
# An answer's headings are not the page's, and would break its outline for screen readers.
PARSER.add_render_rule("heading_open", lambda *rest: '<p class="heading">')
PARSER.add_render_rule("heading_close", lambda *rest: "</p>")


def render_markdown(text: str) -> SafeString:
    lines = text.splitlines()
    cells = len(lines) * max((line.count("|") for line in lines), default=0)
    if len(lines) <= MAX_LINES and cells <= MAX_CELLS:
        with contextlib.suppress(TooIntricate):
            return mark_safe(CLEANER.clean(PARSER.render(text)))
    return format_html("<pre>{}</pre>", text)
