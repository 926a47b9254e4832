"""A program that was written against a release works with every later one. `names.py` records what it may use."""

import inspect
import json
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from tests.releases import names

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: f"release {folder.name}")
def release(request):
    return json.loads((request.param / "names.json").read_text())


def signature(text):
    scope = {}
    exec(f"def function{text.removeprefix('async ')}: pass", scope)
    return inspect.signature(scope["function"])


def takes_every_call(old, new):
    """Whether whatever fitted the old arguments fits the new, and means the same."""
    if new is None or old.startswith("async") != new.startswith("async"):
        return False
    old, new = signature(old).parameters.values(), signature(new)
    named = [one for one in old if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    if not {one.kind for one in old if one not in named} <= {one.kind for one in new.parameters.values()}:
        return False
    for used in (named, [one for one in named if one.default is one.empty]):
        for by_place in (
            {inspect.Parameter.POSITIONAL_ONLY},
            set(inspect._ParameterKind) - {inspect.Parameter.KEYWORD_ONLY},
        ):
            try:
                bound = new.bind(
                    *(one.name for one in used if one.kind in by_place),
                    **{one.name: one.name for one in used if one.kind not in by_place},
                )
            except TypeError:
                return False
            keywords = {one.name for one in named if one.kind != one.POSITIONAL_ONLY}
            if any(isinstance(value, str) and value in keywords - {name} for name, value in bound.arguments.items()):
                return False
    return True


@pytest.mark.parametrize(
    ("old", "new", "fits"),
    [
        ("(a, b=...)", "(a, b=..., c=..., *, d=...)", True),
        ("(a, /, *, b)", "(x, /, b=...)", True),
        ("(a, b)", "(*rest, **options)", True),
        ("(a, b)", "(b, a)", False),
        ("(a, b)", "(a, c)", False),
        ("(a, b=...)", "(a, b)", False),
        ("(a, b=...)", "(a, c=..., b=...)", False),
        ("(a, b)", "(a, *, b)", False),
        ("(a)", "(a, *, b)", False),
        ("(a, **options)", "(a)", False),
        ("(a)", "async (a)", False),
        ("(a)", None, False),
    ],
)
def test_the_rule_for_arguments(old, new, fits):
    assert takes_every_call(old, new) == fits


def test_modules_functions_classes_and_arguments(release):
    broken = []
    for module, members in release["modules"].items():
        for name, old in {"__name__": None, **members}.items():
            try:
                new = names.arguments(reduce(getattr, name.split("."), import_module(module)))
            except (ImportError, AttributeError):
                broken.append(f"{module}.{name} is gone. If it moved, add its module to kandev.core.moved.")
                continue
            if old and not takes_every_call(old, new):
                broken.append(f"{module}.{name} took {old}, and now takes {new}.")
    assert not broken, "\n".join(broken)


def test_migrations_are_unchanged(release):
    now = names.migrations()
    assert [name for name, digest in release["migrations"].items() if now.get(name) != digest] == []


def test_routes(release):
    assert set(release["routes"]) - set(names.routes()) == set()


def test_settings(release):
    assert set(release["settings"]) - names.setting_names() == set()


@pytest.mark.parametrize("kind", ["api", "actions", "commands"])
def test_members_and_flags_stay_and_no_new_one_is_required(release, kind):
    now, broken = dict(getattr(names, kind)()), []
    assert release[kind].keys() - now.keys() == set()
    for name, words in release[kind].items():
        old, new = set(words.split()), set(now[name].split())
        broken += [
            f"{name} lost {word}" for word in old - new if word.rstrip("!") not in {one.rstrip("!") for one in new}
        ]
        broken += [f"{name} now requires {word}" for word in new - old if word.endswith("!")]
    assert not broken, "\n".join(broken)
