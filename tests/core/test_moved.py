import sys
from importlib import import_module

import pytest

from kandev.core.moved import MOVED


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    for name, source in {"__init__": "", "till": "def pay(): ...", "shelf": "SIZE = 3", "door": "OPEN = True"}.items():
        (tmp_path / "shop" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def test_renamed_module_is_the_same_module(package, monkeypatch):
    monkeypatch.setitem(MOVED, "shop.cash", ["shop.till"])
    from shop import cash, till

    assert cash is till is import_module("shop.cash")
    assert till.__spec__.name == "shop.till"


@pytest.mark.parametrize("old", ["shop.everything", "shop.door"])
def test_names_are_found_in_each_new_home(package, monkeypatch, old):
    monkeypatch.setitem(MOVED, old, ["shop.till", "shop.shelf"])
    module, starred = import_module(old), {}
    exec(f"from {old} import *", starred)
    assert (module.pay, module.SIZE) == (starred["pay"], starred["SIZE"]) == (import_module("shop.till").pay, 3)
    assert hasattr(module, "OPEN") == ("OPEN" in starred) == (old == "shop.door")


def test_every_line_of_the_table_leads_somewhere():
    for old, homes in MOVED.items():
        assert all(import_module(name) for name in [old, *homes])
