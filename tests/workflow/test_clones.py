"""A workspace that is made by cloning an address."""

import pytest

from kandev_tasks.models import Workspace
from tests.support.forms import Tab, browser_of
from tests.support.repositories import Checkout


@pytest.fixture
def address(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Checkout.create(tmp_path / "shop.git", {"app.py": "one\n"}).folder.as_uri()


def test_an_admin_clones_into_the_home_or_a_new_folder(admin, member, api, address, tmp_path):
    def create(user=admin, **fields):
        return api(user).post("/api/workspaces", {"name": "Shop", "sandbox": False, "clone_url": address} | fields)

    assert create(member).status_code == 403
    assert [create().data["path"] for _ in range(2)] == [str(tmp_path / "home/shop")] * 2
    assert create(path=str(tmp_path / "new/place")).status_code == 201
    assert (tmp_path / "new/place/app.py").read_text() == "one\n"

    refusals = {
        "other files": {"path": str(tmp_path / "new")},
        "full path": {"path": "relative"},
        "could not be cloned": {"clone_url": f"{address}-gone", "path": str(tmp_path / "new/gone")},
        "password": {"clone_url": "https://me:secret@localhost/team/app"},
        "git can clone": {"clone_url": "ext::sh -c true"},
    }
    assert [words for words, fields in refusals.items() if words not in create(**fields).data["error"]] == []
    assert ([each.name for each in (tmp_path / "new").iterdir()], Workspace.objects.count()) == (["place"], 3)


@pytest.mark.parametrize("page", ["/settings/workspaces/new", "/setup/folder"])
def test_the_forms_clone_once(admin, address, tmp_path, page):
    tab = Tab(browser_of(admin), page)
    assert "could not be cloned" in tab.save(clone_url=f"{address}-gone", sandbox=[]).text
    assert [tab.save(clone_url=address).status_code for _ in range(2)] == [302, 302]
    assert [*Workspace.objects.values_list("name", "path")] == [("shop", str(tmp_path / "home/shop"))]
