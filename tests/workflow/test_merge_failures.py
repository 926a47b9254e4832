"""Whatever cuts a merge off, the base's checkout is as before or fully merged, with the user's own edits."""

import os
import subprocess

import pytest

from kandev_git.commands import GitFailed
from kandev_queue.errors import SendNowConflict
from kandev_sessions.models import Message
from kandev_workflow.sweep import sweep
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees import merges
from kandev_worktrees.merges import merge_task
from kandev_worktrees.models import Merge
from tests.support.races import Racer
from tests.support.repositories import before_git

BIG = "0123456789abcde\n" * 20_000


@pytest.fixture
def line(board, repository):
    """Git writes files in the order of their names, so the large one comes after a change of each kind."""
    (repository.folder / "link").symlink_to("app.py")
    (repository.folder / "b").symlink_to("own")
    repository.git("add", ".")
    repository.commit("More", {"a/gone.txt": "gone", "c": "a file", "m.txt": "old", "z.txt": "old", "own/x": "x"})
    line = board.session()
    checkout = board.checkout(line)
    checkout.git("rm", "a/gone.txt", "b", "c", "link")
    (checkout.folder / "link").symlink_to("./notes.txt")
    files = {"a": "was a folder", "b/x": "x", "c/d/é\n.txt": "new", "app.py": "new", "m.txt": BIG, "z.txt": "new"}
    checkout.write(files)
    (repository.folder / "app.py").chmod(0o600)
    repository.write({"notes.txt": "staged", "draft.txt": "mine", ".env": "keys"})
    repository.git("add", "notes.txt")
    return line


@pytest.fixture
def merge(board, line):
    return lambda: merge_task(board.fresh(line), board.user)


@pytest.fixture
def before_git_merges(tmp_path, monkeypatch):
    return lambda script: before_git(monkeypatch, tmp_path, "--ff-only", script)


class Killed(BaseException):
    pass


@pytest.fixture
def die_with_git(merge, monkeypatch):
    """The server gets no further than git did."""

    def die(*arguments, **options):
        raise Killed

    def run():
        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(merges, "confirm_merge", die)
            merge()

    return run


def everything(repository):
    paths = sorted(path for path in repository.folder.rglob("*") if ".git" not in path.parts)
    modes = {path: (path.lstat().st_mode, path.is_symlink() and path.readlink()) for path in paths}
    leftovers = [*repository.folder.glob(".git/**/*.lock"), *repository.folder.glob(".git/kandev-*")]
    return repository.snapshot(), modes, leftovers


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("trap '' XFSZ; ulimit -f 100", "unable to write file m.txt"),
        ("ulimit -f 100", "ended by signal"),
        (
            'touch "$2/.git/refs/heads/main.lock"',
            "main.lock",
        ),
    ],
    ids=["no space", "git killed", "branch refused"],
)
@pytest.mark.parametrize("hard_links", [True, False])
def test_a_merge_that_fails_halfway_changes_nothing(
    repository, merge, before_git_merges, script, message, hard_links, monkeypatch
):
    def refuse(*arguments, **options):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    before, mend = everything(repository), before_git_merges(script)
    with pytest.raises(GitFailed, match=message):
        merge()
    (repository.folder / ".git/refs/heads/main.lock").unlink(missing_ok=True)
    assert everything(repository) == before

    mend()
    merge()
    assert (repository.read("m.txt"), repository.git("status", "--short")) == (BIG, "M  notes.txt\n?? draft.txt")
    assert everything(repository)[2] == []


@pytest.mark.both_databases
def test_the_sweep_undoes_a_killed_merge_and_keeps_what_was_typed_since(
    line, repository, before_git_merges, die_with_git
):
    before = everything(repository)
    before_git_merges("ulimit -f 100")
    die_with_git()
    assert 0 < len(repository.read("m.txt")) < len(BIG)
    assert (repository.folder / ".git/index.lock").exists()
    line.add("next")
    assert line.status()["hold"]["reason"] == "files_busy"

    typed = {"app.py": "new, and then mine", "z.txt": "old, and then mine"}
    repository.write(typed)
    sweep()
    assert {name: repository.read(name) for name in typed} == typed
    repository.git("restore", *typed)
    (repository.folder / "app.py").chmod(0o600)
    assert everything(repository) == before
    assert (line.starting(), Merge.objects.count()) == (["next"], 0)
    assert "Nothing was merged" in Message.objects.get(kind="notice").text


def test_the_sweep_confirms_a_merge_that_git_finished_alone(board, line, repository, die_with_git):
    die_with_git()
    sweep()
    assert (repository.read("m.txt"), board.checkout(line).git("status", "--short")) == (BIG, "")
    assert (Merge.objects.get().commit, board.fresh(line).files_locked_for) == (repository.git("rev-parse", "main"), "")


def test_what_somebody_committed_of_a_killed_merge_stays(repository, before_git_merges, die_with_git):
    before_git_merges("ulimit -f 100")
    die_with_git()
    (repository.folder / ".git/index.lock").unlink()
    repository.git("commit", "--message", "Half", "app.py")
    sweep()
    assert (repository.read("app.py"), repository.git("status", "--short")) == ("new", "M  notes.txt\n?? draft.txt")


def test_a_persons_own_lock_is_never_removed(repository, merge, before_git_merges, die_with_git):
    lock, mend = repository.folder / ".git/index.lock", before_git_merges('touch "$2/.git/index.lock"')
    with pytest.raises(GitFailed, match=r"index\.lock"):
        merge()
    lock.unlink()
    mend()

    die_with_git()
    editing = ["git", "-c", "core.editor=echo; read line; false", "commit", "--all"]
    with subprocess.Popen(editing, cwd=repository.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as person:
        person.stdout.readline()
        sweep()
        assert (lock.exists(), Merge.objects.get().merged_at) == (True, None)
    sweep()
    assert (repository.read("m.txt"), bool(Merge.objects.get().merged_at)) == (BIG, True)


@pytest.mark.parametrize("script", ["exit 1", "kill -9 $PPID"])
def test_a_hook_that_fails_after_the_merge_undoes_nothing(board, repository, line, merge, script):
    # No hook runs in a repository that takes in sandboxed work.
    update_workspace(board.workspace, sandbox=False)
    board.checkout(line)
    repository.hook("post-merge", script)
    assert merge()[0].commit == repository.git("rev-parse", "main")
    assert repository.read("m.txt") == BIG


@pytest.mark.both_databases
def test_no_turn_starts_during_a_merge(line, merge):
    merger = Racer(merge, 'UPDATE "kandev_workflow_merge"')
    entry = line.add("next")
    with pytest.raises(SendNowConflict, match="merged"):
        line.do("send_now", scope="entry", entry_id=entry["id"])
    assert line.starting() == []
    merger.result()
    assert line.starting() == ["next"]


def test_a_merge_takes_only_the_state_that_was_reviewed(board, line, repository, api):
    client, route, checkout = api(board.user), f"/api/tasks/{line.identity.task_id}", board.checkout(line)
    reviewed = client.get(f"{route}/changes").data["state"]
    before = everything(repository)
    for files in ({"z.txt": "now"}, {"unseen.txt": ""}):
        checkout.write(files)
        refusal = client.post(f"{route}/merge", {"state": reviewed})
        assert (refusal.status_code, refusal.data["code"], everything(repository)) == (409, "changes_moved", before)
        checkout.write({"z.txt": "new"})

    (checkout.folder / "unseen.txt").unlink()
    checkout.commit("Committed, and no different", {"z.txt": "new"})
    checkout.write({".env": "ignored"})
    assert client.post(f"{route}/merge", {"state": reviewed}).status_code == 200
