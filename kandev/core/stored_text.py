"""Our sentences that are stored, such as notices. Each is kept as a code and its values, and translated when read."""

from collections.abc import Callable
from functools import cache, reduce
from operator import add
from typing import TYPE_CHECKING, Any

from django.utils.functional import lazy
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext

from kandev.core.text import storable, storable_json

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

# Plain text, or a sentence: {"code": ..., "values": {placeholder: a number, or parts}}. A lone %s has the name "".
Part = str | dict[str, Any]

_english: dict[str, str] = {}


class CodedText(str):
    """Text that knows its sentences. `%`, `+`, `str` and raising keep them. An f-string or `join` loses them."""

    parts: list[Part]

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> "CodedText":
        return _coded(str.__add__(self, other), [*self.parts, *_parts_of(other)])

    def __radd__(self, other: str) -> "CodedText":
        return _coded(str.__add__(other, self), [*_parts_of(other), *self.parts])

    def __mod__(self, given: Any) -> "CodedText":
        [part] = self.parts
        assert isinstance(part, dict)
        named = given if isinstance(given, dict) else {"": given}
        values = {name: value if isinstance(value, int) else _parts_of(str(value)) for name, value in named.items()}
        return _coded(str.__mod__(self, given), [part | {"values": values}])


def sentence(code: str, english: str) -> "StrOrPromise":
    """Declare a sentence, to use like `gettext_lazy`'s. Rows hold its code and placeholders, so never change those."""
    if _english.setdefault(code, english) != english:
        raise ValueError(f"Two sentences have the code {code}. Give the new one another.")
    return _lazy_sentence(code)


def _sentence(code: str) -> str:
    return _coded(gettext(_english[code]), [{"code": code}])


_lazy_sentence = lazy(_sentence, str)


def joined(separator: str, *texts: "StrOrPromise") -> str:
    """Join the texts that are not empty, and keep their sentences."""
    pieces = [piece for text in texts if text for piece in (separator, str(text))]
    return reduce(add, pieces[1:], "")


def cleaned(text: str, clean: Callable[[str], str]) -> str:
    """Apply `clean` to all of the text that is no sentence of ours."""

    def walk(part: Part) -> Part:
        if isinstance(part, str):
            return clean(part)
        values = part.get("values", {}).items()
        inner = {name: value if isinstance(value, int) else list(map(walk, value)) for name, value in values}
        return part | {"values": inner} if inner else part

    if not isinstance(text, CodedText):
        return clean(text)
    parts = list(map(walk, text.parts))
    return _coded(_render(parts, gettext), parts)


def to_columns(text: "StrOrPromise") -> tuple[str, list[Part] | None]:
    """Return what to store: the English, for programs and searches, and the parts if it has a sentence of ours."""
    text = str(text)
    if not isinstance(text, CodedText):
        return storable(text), None
    parts = storable_json(text.parts)
    return _render(parts, str), parts


def from_columns(english: str, parts: list[Part] | None) -> str:
    return _coded(english, parts) if parts else english


def translated(text: str) -> str:
    """Render its sentences in the active language, as they are worded today."""
    if not isinstance(text, CodedText):
        return text
    _load_sentences()
    try:
        return _render(text.parts, gettext)
    except (KeyError, TypeError):
        # The sentence has been deleted, or takes other values now.
        return text


@cache
def _load_sentences() -> None:
    autodiscover_modules("sentences")


def _render(parts: list[Part], translate: Callable[[str], str]) -> str:
    def fill(part: dict[str, Any]) -> str:
        words, given = translate(_english[part["code"]]), part.get("values", {}).items()
        values = {name: value if isinstance(value, int) else _render(value, translate) for name, value in given}
        return words % values.get("", values) if values else words

    return "".join(part if isinstance(part, str) else fill(part) for part in parts)


def _parts_of(text: str) -> list[Part]:
    return text.parts if isinstance(text, CodedText) else [text] if text else []


def _coded(text: str, parts: list[Part]) -> CodedText:
    coded = CodedText(text)
    coded.parts = parts
    return coded
