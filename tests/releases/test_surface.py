"""A program that follows a release's manual still works. `surface.py` recorded what that showed."""

import json
from pathlib import Path

import pytest

from tests.releases import surface

RELEASED = json.loads(max(Path(__file__).parent.glob("*/surface.json")).read_text())
# Each became the one behaviour. A request that still sends one works, since unknown members are ignored.
RETIRED = {"await_approval", "context", "keep_apart", "keep_off", "resume_if_empty", "strict"}


def test_released_migrations_are_unchanged():
    now = surface.migrations()
    assert [name for name, digest in RELEASED["migrations"].items() if now.get(name) != digest] == []


def test_every_route_is_still_there():
    assert set(RELEASED["routes"]) - set(surface.routes()) == set()


def test_every_setting_is_still_read():
    assert set(RELEASED["settings"]) - surface.setting_names() == set()


@pytest.mark.parametrize("kind", ["api", "actions", "commands"])
def test_members_and_flags_stay_and_no_new_one_is_required(kind):
    now, broken = dict(getattr(surface, kind)()), []
    assert RELEASED[kind].keys() - now.keys() == set()
    for name, words in RELEASED[kind].items():
        old, new = set(words.split()), set(now[name].split())
        lost = {word.rstrip("!") for word in old} - {word.rstrip("!") for word in new} - RETIRED
        broken += [f"{name} lost {word}" for word in lost]
        broken += [f"{name} now requires {word}" for word in new - old if word.endswith("!")]
    assert not broken, "\n".join(broken)
