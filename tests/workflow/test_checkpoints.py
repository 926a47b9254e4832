"""The test plays the runner, with the runner's own watcher."""

import os
import shutil

import pytest

from kandev_git.checkpoints.restore_plan import CannotRestore
from kandev_git.commands import GitFailed
from kandev_git.snapshots import LARGE_BYTES
from kandev_sessions.models import Message
from kandev_workflow.removal import archive_task
from kandev_workflow.sweep import sweep
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.checkpoints import restore as restoring
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import discard_file, restore_checkpoint
from kandev_worktrees.checkpoints.watcher import notes_for_agent
from kandev_worktrees.merges import CannotMerge, merge_task
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.exchange import inside_of
from tests.support.races import Racer
from tests.support.repositories import Checkout, before_git
from tests.support.sandboxes import as_agent


@pytest.fixture
def line(board, repository):
    return board.session()


@pytest.fixture
def checkout(board, line):
    return board.checkout(line)


@pytest.fixture
def turn(board, line, checkout):
    """Runs a script as one turn, and returns the id of the newest checkpoint."""

    def run(script):
        line.add(script)
        board.work(line, script)
        return str(getattr(checkpoints_of(board.fresh(line)).last(), "pk", ""))

    return run


@pytest.fixture
def restore(board, line):
    return lambda checkpoint: restore_checkpoint(board.fresh(line), str(checkpoint))


def files_of(checkout):
    paths = [path for path in checkout.folder.rglob("*") if ".git" not in path.relative_to(checkout.folder).parts]
    files = {path: path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes() for path in paths}
    as_the_agent_sees_it = inside_of(Worktree.objects.get(path=checkout.folder))
    return files, as_the_agent_sees_it.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")


def test_a_bad_turn_is_undone_the_good_one_stays_and_the_undo_can_be_undone(board, line, checkout, turn, api, stranger):
    client, route = api(board.user), f"/api/tasks/{line.identity.task_id}"
    turn("echo good >> app.py; echo new > 'é\n.txt'; git add app.py; echo keys > .env")
    turn("true")
    good, staged = files_of(checkout), as_agent(board.fresh(line), "git status --short")
    bad = turn("git rm -q notes.txt; mkdir notes.txt; echo x > notes.txt/x; git commit -qam Bad; git switch -qc other")
    spoilt = files_of(checkout)
    os.utime(checkout.folder / "notes.txt/x", (1, 1))
    assert (staged[:9], checkout.git("stash", "list")) == ("M  app.py", "")

    listed = client.get(f"{route}/checkpoints").data["checkpoints"]
    assert [(each["turn_generation"], each["file_count"], each["added"], each["removed"]) for each in listed] == [
        (1, 2, 2, 0),
        (3, 2, 1, 1),
    ]
    assert [prompt.data.get("checkpoint", {}).get("id") for prompt in line.prompts()] == [listed[0]["id"], None, bad]
    own = client.get(f"{route}/changes", {"checkpoint": bad}).data["files"]
    assert [file["path"] for file in own] == ["notes.txt", "notes.txt/x"]
    assert api(stranger).post(f"{route}/checkpoints/{bad}/restore").status_code == 404
    assert client.post(f"{route}/checkpoints/{bad}9/restore").status_code == 404

    undo = client.post(f"{route}/checkpoints/{bad}/restore").data
    assert (files_of(checkout), undo["branch_restored"]) == (good, True)
    [note] = notes_for_agent(line.identity.task_id).values()
    assert "undid the work on the prompt “git rm -q" in note
    assert note.endswith("notes.txt, notes.txt/x")
    client.post(f"{route}/checkpoints/{undo['checkpoint']['id']}/restore")
    assert files_of(checkout) == spoilt


def test_ignored_and_large_files_are_never_deleted_nor_overwritten_unsaved(board, line, checkout, turn, restore):
    turn("echo keys > .env; echo 1 > cache; echo small > data")
    unignored = turn(f"echo cache > .gitignore; echo 2 > cache; truncate -s {LARGE_BYTES + 1} large")
    assert checkpoints_of(board.fresh(line)).last().left_out == ["large"]
    undo = restore(unignored).checkpoint
    assert (checkout.read(".env"), checkout.read("cache"), (checkout.folder / "large").exists()) == (
        "keys\n",
        "1\n",
        True,
    )
    restore(undo.pk)
    assert checkout.read("cache") == "2\n"

    grown = turn(f"truncate -s {LARGE_BYTES + 1} data; echo later > app.py")
    with pytest.raises(CannotRestore, match="would overwrite data"):
        restore(grown)
    with pytest.raises(CannotRestore, match="would overwrite large"):
        discard_file(board.fresh(line), "large")
    (checkout.folder / "data").unlink()
    checkout.write({"data/cache": "ignored, and in the way"})
    with pytest.raises(CannotRestore, match="would overwrite data/"):
        restore(grown)
    assert (checkout.read("app.py"), board.fresh(line).files_locked_for) == ("later\n", "")


@pytest.mark.parametrize("how", ["merged", "pushed", "merged by hand"])
def test_a_commit_that_others_have_is_never_rewound(board, line, checkout, repository, turn, restore, tmp_path, how):
    before = files_of(checkout)[0]
    first = turn("echo work > app.py" + ("" if how == "merged" else "; git commit -qam Work"))
    if how == "pushed":
        repository.git("init", "--bare", str(tmp_path / "remote"))
        repository.git("remote", "add", "origin", str(tmp_path / "remote"))
        checkout.git("push", "origin", "HEAD")
    elif how == "merged":
        merge_task(board.fresh(line), board.user)
    else:
        repository.git("merge", checkout.git("branch", "--show-current"))
    head = checkout.git("rev-parse", "HEAD")
    assert not restore(first).branch_restored
    assert (files_of(checkout)[0], checkout.git("rev-parse", "HEAD")) == (before, head)


@pytest.mark.parametrize("script", ["git merge main", "git commit -qm Own --allow-empty; git rebase main"])
def test_undoing_a_turn_that_took_the_base_in_does_not_revert_the_base(checkout, repository, turn, restore, script):
    before = files_of(checkout)
    repository.commit("Theirs", {"theirs.txt": "theirs"})
    assert restore(turn(script)).branch_restored
    assert files_of(checkout) == before


def test_submodules_are_put_back_too(board, repository, tmp_path):
    library = Checkout.create(tmp_path / "lib", {"lib.py": "one\n"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.folder))
    repository.git("commit", "--message", "Add a submodule")
    session = board.session()
    checkout, task = board.checkout(session), board.fresh(session)
    checkout.write({"lib/good": "good"})
    good = files_of(checkout)
    session.add("spoil")
    board.work(session, "cd lib; rm good; echo bad > lib.py; git -c user.name=a -c user.email=a@b commit -qam Bad")
    restore_checkpoint(task, str(checkpoints_of(task).get().pk))
    assert (files_of(checkout), checkout.git("-C", "lib", "status", "--short")) == (good, "?? good")
    discard_file(task, "lib/good")
    assert checkout.git("status", "--short") == ""


def test_one_file_is_discarded_and_comes_back(board, line, checkout, turn, api):
    client, route = api(board.user), f"/api/tasks/{line.identity.task_id}"
    turn("git mv notes.txt moved.txt; git commit -qm Move; echo more >> app.py; echo x > '*'")
    before, state = files_of(checkout), client.get(f"{route}/changes").data["state"]
    first = client.post(f"{route}/changes/discard", {"path": "*", "state": state}).data["checkpoint"]
    assert client.post(f"{route}/changes/discard", {"path": "app.py", "state": state}).data["code"] == "changes_moved"
    client.post(f"{route}/changes/discard", {"path": "moved.txt"})
    assert [file["path"] for file in client.get(f"{route}/changes").data["files"]] == ["app.py"]
    client.post(f"{route}/checkpoints/{first['id']}/restore")
    assert files_of(checkout) == before


def test_a_restore_and_a_turn_never_overlap(line, turn, restore):
    first = turn("echo work > app.py")
    restorer = Racer(lambda: restore(first), 'UPDATE "kandev_workflow_checkpoint" SET "before"')
    line.add("next")
    assert line.starting() == []
    restorer.result()
    assert line.starting() == ["next"]
    with pytest.raises(CannotRestore, match="An agent is working"):
        restore(first)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("killed", [False, True])
def test_a_restore_that_is_cut_off_leaves_the_old_state(
    board, line, checkout, turn, restore, monkeypatch, tmp_path, killed
):
    def die(*arguments, **options):
        raise Killed

    turn("seq 100000 > m.txt; echo good > a.txt; echo good > z.txt")
    bad = turn("echo bad > a.txt; echo bad > m.txt; echo bad > z.txt; echo 1 > new; git add .; git commit -qm Bad")
    before = files_of(checkout)
    with monkeypatch.context() as patch:
        before_git(patch, tmp_path, "read-tree", "ulimit -f 100")
        if killed:
            patch.setattr(restoring.Job, "roll_back", die)
        with pytest.raises(Killed if killed else GitFailed):
            restore(bad)
    if killed:
        assert (checkout.read("a.txt"), checkout.read("z.txt")) == ("good\n", "bad\n")
        with pytest.raises(CannotMerge, match="still being"):
            merge_task(board.fresh(line), board.user)
        checkout.write({"typed.txt": "before the server came back"})
        sweep()
    assert (files_of(checkout), board.fresh(line).files_locked_for) == (before, "")
    if killed:
        restore(Message.objects.get(kind="notice").data["checkpoint"]["id"])
        assert checkout.read("typed.txt")


def test_a_lock_that_a_stopped_agent_left_is_named_before_anything_changes(board, line, checkout, turn, restore):
    first = turn('echo work > app.py; touch "$(git rev-parse --git-path index.lock)"')
    with pytest.raises(GitFailed, match=r"index\.lock"):
        restore(first)
    assert (checkout.read("app.py"), board.fresh(line).files_locked_for) == ("work\n", "")


def test_a_turn_that_was_cut_off_can_be_undone(board, line, checkout, restore):
    before = files_of(checkout)
    line.add("work")
    board.begin(line)
    checkout.write({"half.txt": "half"})
    assert not checkpoints_of(board.fresh(line))
    line.restart()
    sweep()
    restore(line.prompts().get().data["checkpoint"]["id"])
    assert files_of(checkout) == before


def test_checkpoints_survive_gc_and_go_with_the_worktree(board, line, checkout, repository, turn, restore):
    first = turn("echo 1 > new")
    second = turn("echo 2 > new")
    repository.git("gc", "--prune=now")
    shutil.rmtree(checkout.folder)
    board.checkout(line)
    restore(second)
    assert checkout.read("new") == "1\n"
    restore(restore(first).checkpoint.pk)
    merge_task(board.fresh(line), board.user)
    archive_task(line.identity.task_id)
    sweep()
    assert list((checkout.folder.parent / ".checkpoints").iterdir()) == []
    assert (repository.git("for-each-ref", "refs/kandev"), list(checkpoints_of(board.fresh(line)))) == ("", [])
    assert not Message.objects.filter(data__has_key="checkpoint")


def test_a_workspace_can_turn_them_off(board, repository, turn):
    update_workspace(board.workspace, use_checkpoints=False)
    objects = sorted(os.walk(repository.folder / ".git/objects"))
    assert turn("echo work > app.py") == ""
    assert sorted(os.walk(repository.folder / ".git/objects")) == objects
