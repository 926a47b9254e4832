"""Brings each app's translation catalogs in line with its source, or checks that they are complete."""

import argparse
import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog, Message
from babel.messages.extract import DEFAULT_KEYWORDS, extract
from babel.messages.pofile import read_po, write_po
from django.conf import settings
from django.utils.translation.template import templatize

ROOT = Path(__file__).parent.parent
APPS = {app.name: app for app in [ROOT / "kandev", *sorted(ROOT.glob("*/kandev_*"))]}
LOCALES = {"pt": "pt_PT", "zh_Hans": "zh_Hans", "zh_Hant": "zh_Hant", "zh_HK": "zh_Hant_HK"}
KEYWORDS = DEFAULT_KEYWORDS | {
    "gettext_noop": None,
    "sentence": (2,),
    **{f"{name}_lazy": DEFAULT_KEYWORDS[name] for name in ("gettext", "ngettext", "pgettext", "npgettext")},
}
PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sd]|\{\w*\}")


def owner(template: Path) -> str:
    """templates/routing/ and templates/admin/kandev_routing/ belong to kandev_routing, and the rest to kandev."""
    names = (f"kandev_{part.removeprefix('kandev_')}" for part in template.relative_to(ROOT).parts[1:-1])
    return next((name for name in names if name in APPS), "kandev")


def sources(app: Path, domain: str) -> Iterator[tuple[str, str]]:
    if domain == "djangojs":
        yield from (("javascript", path.read_text()) for path in app.glob("**/static/**/*.js"))
        return
    yield from (("python", path.read_text()) for path in app.rglob("*.py") if "migrations" not in path.parts)
    for path in ROOT.glob("templates/**/*.html"):
        if owner(path) == app.name:
            # Django's output is for xgettext, and is indented in ways that Python's tokenizer refuses.
            yield "python", re.sub(r"(?m)^\s+", "", templatize(path.read_text()))


def updated(app: Path, domain: str, locale: str, path: Path, found: list[tuple]) -> Catalog:
    """The strings in the source, with the translations that the file already has."""
    known = read_po(io.BytesIO(path.read_bytes())) if path.exists() else Catalog()
    catalog = Catalog(LOCALES[locale], domain, project=app.name, version="1", fuzzy=False)
    for _line, text, _comments, context in found:
        old = known.get(text, context)
        catalog.add(text, old.string if old and not old.fuzzy else None, context=context)
    return catalog


def write(catalog: Catalog, path: Path) -> None:
    """Without dates and line numbers, so that a file changes only when its strings do."""
    body = io.BytesIO()
    write_po(body, catalog, width=0, no_location=True, omit_header=True, sort_output=True)
    header = [
        f"Language: {catalog.locale}",
        "Content-Type: text/plain; charset=UTF-8",
        f"Plural-Forms: {catalog.plural_forms}",
    ]
    lines = ["# Model-translated.", 'msgid ""', 'msgstr ""', *(f'"{line}\\n"' for line in header)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n\n" + body.getvalue().decode().rstrip() + "\n")


def fault(message: Message) -> str | None:
    original = message.id[-1] if message.pluralizable else message.id
    translations = message.string if isinstance(message.string, list | tuple) else [message.string]
    if not all(translations):
        return f"no translation of {original!r}"
    if set(PLACEHOLDER.findall(translations[-1])) != set(PLACEHOLDER.findall(original)):
        return f"other placeholders than in {original!r}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["extract", "check"])
    parser.add_argument("apps", nargs="*", help="all of them by default")
    arguments = parser.parse_args()
    settings.configure()
    faults = []
    for app in [APPS[name] for name in arguments.apps or APPS]:
        for domain in ("django", "djangojs"):
            found = [
                string
                for method, text in sources(app, domain)
                for string in extract(
                    method, io.BytesIO(text.encode()), KEYWORDS, options={"parse_template_string": True}
                )
            ]
            for locale in LOCALES if found else ():
                path = app / "locale" / locale / "LC_MESSAGES" / f"{domain}.po"
                catalog = updated(app, domain, locale, path, found)
                if arguments.action == "extract":
                    write(catalog, path)
                faults += [f"{path.relative_to(ROOT)}: {text}" for each in catalog if each.id and (text := fault(each))]
    if faults and arguments.action == "check":
        sys.exit("\n".join([*faults, "Run `make messages`, and fill in what is missing."]))


if __name__ == "__main__":
    main()
