"""Listing, finding, reading and editing a task's files, through the API."""

import os
import re
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rest_framework.test import APIClient

from kandev.accounts.tokens import issue_token
from kandev_files import contents, edits, name_cache
from kandev_files.line_endings import with_endings_of
from kandev_files.roots import Root
from kandev_tasks.models import Task
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import restore_checkpoint
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.merges import merge_task
from tests.support.files import Files
from tests.support.races import Racer
from tests.support.repositories import Checkout


@pytest.fixture
def line(board, repository):
    return board.session()


@pytest.fixture
def checkout(board, line):
    return board.checkout(line)


@pytest.fixture
def files(api, member, board, line, checkout):
    return Files(api(member), board.fresh(line))


def test_a_token_that_only_reads_gets_no_ignored_file(files, checkout, member):
    Checkout.create(checkout.folder / "inner", {"lib.py": "lib"})
    checkout.write({".env": "KEY", ".gitignore": ".env\ninner/\n"})
    (checkout.folder / "link").symlink_to(".env")
    reader = Files(APIClient(headers={"Authorization": f"Bearer {issue_token(member, scope='read')}"}), files.task)
    assert (reader.read("notes.txt")["text"], files.read(".env")["text"]) == ("notes\n", "KEY")
    for path in (".env", "link", "inner/lib.py"):
        assert "files that git ignores" in reader.read(path)["error"]


def test_a_folder_lists_and_each_odd_file_gets_a_plain_message(files, checkout, monkeypatch):
    checkout.write({"src/é #?.py": "\ufeffone\r\n", "Big.txt": "x" * (2**20 + 1), "logo.bin": b"\1\0", ".env": "A=1"})
    checkout.write({os.fsdecode(b"caf\xe9"): "", "old.txt": b"caf\xe9"})
    os.mkfifo(checkout.folder / "pipe")
    (checkout.folder / "alias").symlink_to("src")
    (checkout.folder / "loop").symlink_to("loop")

    assert files.kinds() == {
        "folder": ["alias", "src"],
        "file": [".env", ".gitignore", "app.py", "Big.txt", "logo.bin", "notes.txt", "old.txt"],
        "other": ["caf\\xe9", "loop", "pipe"],
    }
    assert files.list("alias/")["entries"] == [{"name": "é #?.py", "path": "alias/é #?.py", "kind": "file", "size": 8}]
    assert files.read("alias/é #?.py")["text"] == "one\r\n"
    assert files.read("old.txt")["text"] == "caf\ufffd"
    assert files.list("app.py")["error"] == "This is a file, and not a folder."
    for path, words in {
        "Big.txt": "larger than 1 MiB",
        "logo.bin": "binary",
        "gone.txt": "moved or deleted",
        "app.py/below": "moved or deleted",
        "x" * 300: "moved or deleted",
        "src": "a folder",
        ".": "a folder",
        "pipe": "a pipe",
        "loop": "broken link",
    }.items():
        assert words in files.read(path)["error"], path

    monkeypatch.setattr(contents, "MAX_ENTRIES", 2)
    assert ([entry["name"] for entry in files.list()["entries"]], files.list()["total"]) == (["src", ".env"], 12)
    shutil.rmtree(checkout.folder)
    assert files.list()["code"] == "worktree_missing"


def test_no_path_or_link_leads_out(files, checkout, repository, tmp_path):
    outside = Checkout(tmp_path / "outside")
    outside.write({"secret": "secret"})
    checkout.write({"inner/.git/config": "[core]"})
    for name, target in {"out": outside.folder, "key": outside.folder / "secret", "git": ".git", "up": ".."}.items():
        (checkout.folder / name).symlink_to(target)
    checkout.git("add", "key")
    blob = checkout.git("rev-parse", "HEAD:app.py")
    checkout.git("update-index", "--add", "--cacheinfo", f"100644,{blob},out/secret")

    ways = ["out", "out/secret", "out/missing", "key", "up", "..", "a/../../x", str(outside.folder / "secret")]
    for path in [*ways, ".git", "git", ".GIT", "inner/.git/config"]:
        for answer in (files.list(path), files.read(path), files.put(path, "mine", "0")):
            assert answer["code"] == "outside_folder", path
    assert files.kinds()["other"] == ["git", "key", "out", "up"]
    assert (files.find("secret"), files.find("key"), outside.read("secret")) == ([], [], "secret")


@pytest.mark.parametrize("swap", ["folder", "link", "pipe"])
def test_what_is_swapped_in_during_a_read_is_not_followed(files, checkout, tmp_path, monkeypatch, swap):
    outside, file = Checkout(tmp_path / "outside"), checkout.folder / "src/a"
    outside.write({"a": "secret"})
    checkout.write({"src/a": "own"})

    def swap_in():
        if swap == "folder":
            shutil.rmtree(file.parent)
            file.parent.symlink_to(outside.folder)
        else:
            file.unlink()
            file.symlink_to(outside.folder / "a") if swap == "link" else os.mkfifo(file)

    # Just after the check that it would otherwise fail.
    owner, name = (Root, "resolve") if swap == "folder" else (contents, "_require_file")
    check = getattr(owner, name)

    def check_then_swap(*arguments):
        monkeypatch.setattr(owner, name, check)
        return [check(*arguments), swap_in()][0]

    monkeypatch.setattr(owner, name, check_then_swap)
    assert files.read("src/a")["code"] == ("not_a_file" if swap == "pipe" else "no_such_file")


def test_files_are_for_members_and_a_reading_token_cannot_edit(files, api, stranger, member):
    version = files.read("app.py")["version"]
    other = Files(api(stranger), files.task)
    for answer in (other.list(), other.read("app.py"), other.get("/search"), other.put("app.py", "", version)):
        assert answer["code"] == "NOT_FOUND"
    files.client.credentials(HTTP_AUTHORIZATION=f"Bearer {issue_token(member, scope='read')}")
    assert files.edit("app.py", "")["code"] == "OUT_OF_SCOPE"


def test_a_plain_folder_can_be_read_before_the_task_starts_but_not_the_servers_data(board, api, member, settings):
    folder, task = Checkout(board.workspace.path), board.task()
    folder.write({"a/todo.txt": "one\n", "node_modules/todo.js": "", "data/todo.key": "secret"})
    settings.HOME = folder.folder / "data"
    files = Files(api(member), task)
    assert (files.find("todo"), files.read("data/todo.key")["code"]) == (["a/todo.txt"], "outside_folder")
    assert "no folder of its own" in files.edit("a/todo.txt", "two\n")["error"]
    board.checkout(task)
    assert (files.edit("a/todo.txt", "two\n")["text"], folder.read("a/todo.txt")) == ("two\n", "two\n")


def test_find_ranks_names_and_follows_the_folder(files, checkout, tmp_path, monkeypatch):
    monkeypatch.setattr(name_cache, "KEPT_SECONDS", 3600)
    names = ["x/İ/view", "b/Views.py", "a/deep/views.py", "a/preview.py", "views/a.py"]
    checkout.commit("More", dict.fromkeys([*names, "view.gone"], ""))
    (checkout.folder / "view.gone").unlink()
    checkout.write({"view/.env": "ignored"})
    assert files.find("VIEW") == names
    assert files.find("py  a/ view") == names[2:4]
    assert (files.find("i/v"), files.find(".*")) == (names[:1], [])
    assert files.get("/search", q="", limit=1) == {"paths": ["app.py"], "more": True}

    time.sleep(name_cache.TICK_SECONDS * 2)
    files.find("view")
    with monkeypatch.context() as patch:
        patch.delattr(name_cache, "_list_all")
        assert files.find("notes") == ["notes.txt"]
        checkout.write({"a/deep/new.txt": "", "a/deep/.env": "ignored", "fresh/[er]/:*.c": ""})
        assert (files.find("new"), files.find(".env"), files.find("*")) == (["a/deep/new.txt"], [], ["fresh/[er]/:*.c"])
        (checkout.folder / "fresh/[er]/:*.c").rename(checkout.folder / "fresh/[er]/moved.c")
        assert files.find("fresh") == ["fresh/[er]/moved.c"]

    library = Checkout.create(tmp_path / "library", {"newt.c": ""})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.folder), "lib")
    assert files.find("new") == ["lib/newt.c", "a/deep/new.txt"]


def test_find_follows_new_rules_at_once_and_the_rest_once_its_listing_is_old(files, checkout, monkeypatch):
    checkout.write({"a/.gitignore": "one\n", "a/one": "", "a/two": ""})
    (checkout.folder / "empty").mkdir()
    time.sleep(name_cache.TICK_SECONDS * 2)
    assert files.find("a/") == ["a/two", "a/.gitignore"]
    with (checkout.folder / "a/.gitignore").open("w") as rules:
        rules.write("two\n")
    time.sleep(name_cache.TICK_SECONDS * 2)
    assert files.find("a/") == ["a/one", "a/.gitignore"]

    checkout.write({"empty/first": ""})
    monkeypatch.setattr(name_cache, "KEPT_SECONDS", 0)
    assert files.find("first") == ["empty/first"]


def test_an_edit_keeps_line_endings_the_mark_and_the_mode(files, checkout):
    checkout.write({"run.sh": "\ufeffone\r\ntwo\r\nodd\nlast", "old.txt": b"caf\xe9", "fixed": ""})
    (checkout.folder / "run.sh").chmod(0o751)
    (checkout.folder / "fixed").chmod(0o444)
    (checkout.folder / "alias").symlink_to("run.sh")
    saved = files.edit("alias", " one\ntwo\nnew\nodd\nlast ")
    assert (checkout.folder / "run.sh").read_bytes().decode() == "\ufeff one\r\ntwo\r\nnew\r\nodd\nlast "
    assert ((checkout.folder / "run.sh").stat().st_mode & 0o777, saved) == (0o751, files.read("alias"))
    assert (checkout.folder / "alias").is_symlink()

    assert "not in UTF-8" in files.edit("old.txt", "café")["error"]
    assert "read-only" in files.edit("fixed", "x")["error"]
    assert "at most 1 MiB" in files.edit("app.py", "é" * (2**19 + 1))["error"]
    assert files.put("new.txt", "", "0")["code"] == "no_such_file"
    Task.objects.update(archived_at="2026-01-01T00:00Z")
    assert "archived" in files.edit("app.py", "")["error"]


TEXTS = st.text("ab\r\n", max_size=12)


@given(TEXTS, TEXTS)
def test_line_endings_alone_are_put_back(old, new):
    def typed(text):
        return re.sub("\r\n?", "\n", text)

    assert with_endings_of(old, typed(old)) == old
    assert typed(with_endings_of(old, new)) == typed(new)
    assert with_endings_of(typed(old) + "\n", new) == typed(new)
    assert with_endings_of(typed(old).replace("\n", "\r\n") + "\r\n", new) == typed(new).replace("\n", "\r\n")


def test_an_edit_never_overwrites_a_newer_version(files, checkout, monkeypatch):
    opened = files.read("app.py")["version"]
    assert files.put("app.py", "first\n", opened) == files.put("app.py", "first\n", opened) == files.read("app.py")
    assert files.put("app.py", "second\n", opened)["code"] == "file_changed"

    monkeypatch.setattr(os, "fsync", lambda handle: checkout.write({"app.py": "the agent's\n"}))
    assert files.edit("app.py", "third\n")["code"] == "file_changed"
    assert (checkout.read("app.py"), checkout.git("status", "--short")) == ("the agent's\n", "M app.py")


def test_an_edit_keeps_out_of_a_restore_and_is_reviewed_and_merged(files, board, line, checkout, repository):
    line.add("work")
    board.work(line, "echo work > app.py")
    task, version = files.task, files.read("app.py")["version"]

    # The save has found the task free when the restore claims it.
    saver = Racer(lambda: edits.save_file(task, "app.py", "late\n", version), 'FROM "kandev_workflow_worktree"')
    undo = str(checkpoints_of(task).last().pk)
    restorer = Racer(lambda: restore_checkpoint(task, undo), 'UPDATE "kandev_workflow_checkpoint" SET "before"')
    assert "being merged or put back" in files.edit("app.py", "early\n")["error"]
    saver.resumed.set()
    with pytest.raises(TimeoutError):
        saver.outcome.result(0.3)
    restorer.result()
    with pytest.raises(edits.FileChanged):
        saver.result()

    files.edit("notes.txt", "notes\nmine\n")
    assert (diff_status_of(task).file_count, diff_status_of(task).added) == (1, 1)
    merge_task(task, board.user)
    assert repository.read("notes.txt") == "notes\nmine\n"


def test_the_tab_shows_a_file_as_text_and_only_to_members(files, checkout, client, member, stranger):
    long = "".join(f'def f{number}():\n    """One\n\n    two"""\n\n' for number in range(2001))
    checkout.write({"long.py": long, "page.html": "<script>", "a.svg": "<svg/>", "logo.bin": b"\0"})

    def get(route, path):
        return client.get(f"/tasks/{files.task.pk}/files/{route}", {"path": path})

    client.force_login(member)
    shown = get("file", "long.py").text
    assert "first 10000 lines" in shown
    assert (shown.count('class="nf"') > 1900, '<span class="n">two' in shown) == (True, False)
    assert "<script" not in get("file", "page.html").text
    assert "binary" in get("file", "logo.bin").text
    assert "moved or deleted" in get("file", "\0").text
    assert get("image", "page.html").status_code == 409
    assert "sandbox" in get("image", "a.svg")["Content-Security-Policy"]
    client.force_login(stranger)
    assert {get(route, "a.svg").status_code for route in ("panel", "folder", "file", "image")} == {404}
