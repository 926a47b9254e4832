import difflib
import os
import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_git.file_names import display_name
from kandev_git.patches import highlighted, read_patch
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from kandev_workflow.workspaces import update_workspace
from tests.support.repositories import Checkout


class DiffStatus:
    def __init__(self, board, client):
        self.task, self.client = board.task(), client
        self.checkout, self.route = board.checkout(self.task), f"/api/tasks/{self.task.pk}"

    def files(self, *fields):
        listed = self.client.get(f"{self.route}/changes").data["files"]
        return {file["path"]: tuple(file[field] for field in fields) for file in listed}

    def patch(self, path):
        return self.client.get(f"{self.route}/changes/file", {"path": path})

    def comment(self, **fields):
        return self.client.post(f"{self.route}/comments", {"path": "app.py", "line": 2, "text": "Why?"} | fields)


@pytest.fixture
def review(board, repository, api, member):
    return DiffStatus(board, api(member))


def test_changes_are_committed_staged_and_new_files_against_the_base(review, repository):
    checkout = review.checkout
    checkout.commit("Committed", {"app.py": "one = 1\ntwo = 22\nthree = 3\n"})
    checkout.git("mv", "notes.txt", "read me.txt")
    checkout.write({"relatório final/ação.md": "a\nb\n", ".env": "secret", "empty": ""})
    repository.commit("Somebody else's", {"other.txt": "other"})
    before = checkout.snapshot()

    assert review.files("status", "added", "removed") == {
        "app.py": ("modified", 1, 1),
        "empty": ("added", 0, 0),
        "read me.txt": ("renamed", 0, 0),
        "relatório final/ação.md": ("added", 2, 0),
    }
    assert review.patch("relatório final/ação.md").data["patch"].endswith("+a\n+b")
    assert checkout.snapshot() == before


def test_binary_and_huge_files_are_listed_unread_and_merge_whole(review, repository):
    huge = b"0123456789abcdef,a line of text\n" * (50 * 2**20 // 32)
    review.checkout.write({"logo.png": b"\x89PNG\0\1\2", "huge.csv": huge, "long.txt": "line\n" * 5001})
    assert review.files("hidden") == {"logo.png": ("binary",), "huge.csv": ("too_large",), "long.txt": ("too_large",)}
    assert review.patch("huge.csv").data == {"patch": ""}
    assert review.client.post(f"{review.route}/merge").status_code == 200
    assert (repository.folder / "huge.csv").read_bytes() == huge


def test_odd_names_and_contents_are_shown_as_what_they_are(review, tmp_path):
    names = ["*.py", "--help", ":(top)x", 'tab\tand "quote"\nbreak']
    review.checkout.write({name: f"in {number}\n" for number, name in enumerate(names)} | {"app.py": b"caf\xe9\r\n"})
    (tmp_path / "secret").write_text("outside")
    (review.checkout.folder / "link").symlink_to(tmp_path / "secret")
    Checkout.create(review.checkout.folder / "empty repository")

    assert set(review.files()) == {*names, "app.py", "link"}
    for number, name in enumerate(names):
        assert [line.text for hunk in read_patch(review.patch(name).data["patch"]) for line in hunk.lines] == [
            f"in {number}"
        ]
    assert "+caf\ufffd" in review.patch("app.py").data["patch"]
    assert "outside" not in review.patch("link").data["patch"]
    assert {review.patch(path).status_code for path in ("notes.txt", "../../secret")} == {404}


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="its file system takes only UTF-8 names")
def test_each_name_that_is_not_utf8_has_its_own_patch_and_is_discarded_alone(review):
    names = {r"\xe8": b"\xe8", r"\xe9": b"\xe9", r"\x5cxe8": rb"\xe8"}
    review.checkout.write({os.fsdecode(name): f"in {shown}\n" for shown, name in names.items()})
    for shown in names:
        assert review.patch(shown).data["patch"].endswith(f"+in {shown}")
    review.client.post(f"{review.route}/changes/discard", {"path": r"\xe9"})
    assert set(review.files()) == {r"\xe8", r"\x5cxe8"}


@given(st.lists(st.sampled_from([b"\\", b"x", b"e8", b"5c", b"0d", b"\r", b"\xe8", b"\xc3", b"\xa9"])).map(b"".join))
def test_a_shown_name_tells_its_bytes(name):
    shown = display_name(os.fsdecode(name)).encode()
    assert re.sub(rb"\\x([89a-f][0-9a-f]|5c|0d)", lambda code: bytes.fromhex(code[1].decode()), shown) == name


def test_a_file_that_became_a_link_or_a_folder_is_shown(review):
    for name in ("app.py", "notes.txt"):
        (review.checkout.folder / name).unlink()
    (review.checkout.folder / "app.py").symlink_to("elsewhere")
    review.checkout.write({"notes.txt/inner": "inner\n"})
    assert review.files("status") == {"app.py": ("modified",), "notes.txt": ("deleted",), "notes.txt/inner": ("added",)}
    shown = {name: read_patch(review.patch(name).data["patch"]) for name in ("app.py", "notes.txt")}
    assert [[line.kind for line in hunk.lines] for hunk in shown["app.py"]] == [["removed"] * 3, ["added"]]
    assert [line.text for hunk in shown["notes.txt"] for line in hunk.lines] == ["notes"]


def test_a_long_list_is_cut_and_says_how_long_it_is(review):
    review.checkout.write({f"vendor/{number}": "" for number in range(510)})
    changes = review.client.get(f"{review.route}/changes").data
    assert (len(changes["files"]), changes["total"]) == (500, 510)


def test_without_a_worktree_the_changes_are_the_folders_own(board, api, repository):
    update_workspace(board.workspace, use_worktrees=False)
    review = DiffStatus(board, api(board.user))
    repository.write({"new.txt": "new\n"})
    assert review.files("status") == {"new.txt": ("added",)}
    assert review.client.get(f"{review.route}/changes").data["branch"] is None
    assert review.client.post(f"{review.route}/merge").data["code"] == "no_worktree"


def test_a_comment_becomes_one_prompt_that_names_the_file_and_line(board, review):
    session = board.session(review.task.pk)
    for _ in range(2):
        assert review.comment(code="two = 2", client_queue_id="once").status_code == 201
    review.comment(removed=True)
    assert session.run_dry() == [
        "Review comment on line 2 of app.py:\n\n```\ntwo = 2\n```\n\nWhy?",
        "Review comment on removed line 2 of the old app.py:\n\nWhy?",
    ]


def test_a_comment_never_goes_to_shell(board, review):
    shell = board.session(review.task.pk, AgentProfile.objects.get(pk=SHELL))
    assert review.comment().status_code == 400
    agent = board.session(review.task.pk)
    board.use_template()
    board.move(review.task, "Test")
    review.comment()
    assert (shell.starting(), shell.waiting(), len(agent.waiting())) == (["make test"], [], 1)


def test_strangers_see_and_change_nothing(review, api, stranger):
    review.client = client = api(stranger)
    answers = [client.get(f"{review.route}/changes"), review.patch("app.py"), review.comment()]
    assert {answer.status_code for answer in [*answers, client.post(f"{review.route}/merge")]} == {404}


LINES = st.lists(
    st.text("+-@\\ a<\"'\f\u2028", max_size=6) | st.sampled_from(["@@ -1 +1 @@", "-- a", '"""']), max_size=25
)


@given(old=LINES, new=LINES)
def test_each_line_of_a_patch_has_its_number_and_its_text_through_highlighting(old, new):
    patch = "\n".join(difflib.unified_diff(old, new, lineterm=""))
    lines = [line for hunk in highlighted(patch, "a.py") for line in hunk.lines]
    for line in lines:
        assert line.text == (old if line.kind == "removed" else new)[line.number - 1]
        assert unescape(re.sub(r"</?span[^>]*>", "", line.html)) == line.text
        assert "<" not in re.sub(r"</?span[^>]*>", "", line.html)
    assert sum({"added": 1, "removed": -1, "same": 0}[line.kind] for line in lines) == len(new) - len(old)
