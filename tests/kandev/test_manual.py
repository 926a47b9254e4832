"""The links in the manual, and those into it, lead somewhere, and the API describes itself."""

import re
from pathlib import Path

from drf_spectacular.generators import SchemaGenerator
from markdown_it import MarkdownIt

from kandev.core.resources import Resource
from kandev_sessions.api import FileView, PrivateView

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each as its file and its anchor. Pictures count, and other sites do not."""
    inline = [child for token in tokens(page) for child in token.children or ()]
    addresses = filter(None, (child.attrs.get("href") or child.attrs.get("src") for child in inline))
    parts = [address.partition("#") for address in addresses if "://" not in address]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def test_every_link_leads_to_a_file_and_a_heading():
    known = {page: anchors(page) for page in PAGES}
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in known[target])
    ]
    assert not broken


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}
    assert set((ROOT / "docs").rglob("*.png")) <= {target for page in PAGES for target, _ in links(page)}


def test_the_pages_that_the_source_names_exist():
    folders = [ROOT / name for name in ("kandev", "queue", "routing", "sessions", "templates")]
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".html", ".css", ".js")]
    named = {found for file in files for found in re.findall(r"\b(docs/[\w-]+\.md)#?([\w-]*)", file.read_text())}
    assert named
    for path, anchor in named:
        assert anchor in {"", *anchors(ROOT / path)}, path


def test_every_route_has_a_description_of_its_own():
    """The OpenAPI description is the reference for REST. A view with no docstring shows that of its base class."""
    inherited = {"", *(view.__doc__ for view in (Resource, PrivateView, FileView))}
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    described = {
        f"{method} {path}": one.get("description", "") for path in paths for method, one in paths[path].items()
    }
    assert [route for route, text in described.items() if text in inherited] == []
