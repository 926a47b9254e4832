import pytest

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import restore_checkpoint
from kandev_worktrees.checkpoints.watcher import Watcher
from kandev_worktrees.diff_status import diff_status_of
from tests.support.sandboxes import as_agent


def test_a_sandboxed_turn_is_undone_with_its_commit(confined, repository):
    session = confined.session()
    task, checkout = confined.fresh(session), confined.checkout(session)
    as_agent(task, "echo good > app.py")
    session.add("spoil")
    watcher = confined.begin(session)
    as_agent(task, "echo bad > app.py; echo forced > .env; git add --force .; git commit -qm Bad")
    watcher.record(watcher.look(), ended=session.generation())
    watcher.close()
    session.finish()
    with changes_of(task) as changes:
        assert diff_status_of(task).state == changes.state

    assert restore_checkpoint(task, str(checkpoints_of(task).get().pk)).branch_restored
    assert (checkout.read("app.py"), repository.git("log", "--branches", "--format=%s")) == ("good\n", "Begin")


class Turns:
    """Plays turns in one task, as the runner does."""

    def __init__(self, board):
        self.board, self.line = board, board.session()
        self.task, self.checkout = board.fresh(self.line), board.checkout(self.line)

    def play(self, script):
        self.line.add("work")
        watcher = self.board.begin(self.line)
        as_agent(self.task, script)
        watcher.record(watcher.look(), ended=self.line.generation())
        watcher.close()
        self.line.finish()

    def undo(self):
        """Restores the newest checkpoint, so a second call undoes the undo."""
        restore_checkpoint(self.task, str(checkpoints_of(self.task).last().pk))

    def files(self):
        paths = (path for path in self.checkout.folder.rglob("*") if path.name != ".git")
        return {path: (oct(path.lstat().st_mode), path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture(params=["sandbox", "no sandbox"])
def turns(request, board, repository):
    update_workspace(board.workspace, sandbox=request.param == "sandbox")
    repository.git("config", "filter.strip.clean", "sed /^out/d")
    rules = {".gitattributes": "*.nb filter=strip\n*.txt text\n", ".gitignore": ".env\n/app/*.db\ncache/\n"}
    repository.commit("More", rules | {"a.nb": "in\n", "b.nb": "in\n", "app/main.py": "main\n"})
    return Turns(board)


def test_an_undo_brings_back_bytes_permissions_and_empty_folders(turns, repository):
    as_agent(turns.task, "echo out 1 >> a.nb; echo key > key; chmod 600 key; mkdir -p up/loads; chmod 700 up app")
    before = turns.files()
    turns.play(
        r"""printf 'in\nout 2\n' | tee a.nb b.nb; printf 'new\nout 3\n' > c.nb; printf 'notes\r\n' > notes.txt
        rm -r key up; mkdir empty; chmod 755 app; chmod 640 app.py"""
    )
    after = turns.files()
    turns.undo()
    assert turns.files() == before
    turns.undo()
    assert turns.files() == after

    # Git sees no change in this turn.
    turns.play("echo in > a.nb")
    turns.undo()
    assert turns.files() == after
    assert "out 2" not in as_agent(turns.task, "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'")


def test_ignored_files_that_a_turn_moved_go_back(turns):
    as_agent(turns.task, "echo rows > app/local.db; mkdir app/cache; echo 1 > app/cache/page; echo keys > .env")
    before = turns.files()
    for script in ("git mv app server; mv .env keys; git add .; git commit -qm Move", "cp -r app server; rm -r app"):
        turns.play(script)
        turns.undo()
        assert turns.files() == before

    turns.play("mv .env old-keys; echo other > .env; mv app server; ln -s server app; echo more >> app/local.db")
    turns.undo()
    assert [turns.checkout.read(name) for name in ("old-keys", "app/local.db")] == ["keys\n", "rows\nmore\n"]


def test_a_link_leads_no_undo_out_of_the_folder(turns, tmp_path):
    as_agent(turns.task, "mkdir -p up/loads; echo rows > app/local.db; printf 'in\\nout\\n' > app/x.nb")
    (outside := tmp_path / "outside").mkdir()
    turns.play(f"mv app/local.db rows; rm -r up app; ln -s {outside} app; ln -s {outside} up; echo up >> .gitignore")
    turns.undo()
    assert (list(outside.iterdir()), turns.checkout.read("app/local.db")) == ([], "rows\n")


def test_a_checkpoint_has_the_bytes_from_before_a_quick_agent_wrote(turns):
    turns.checkout.write({"a.nb": "in\nout 1\n"})
    turns.line.add("work")
    watcher = Watcher.of(turns.line.identity)
    look = watcher.look_if_needed()
    turns.line.send()
    turns.checkout.write({"a.nb": "in\nout 2\n"})
    watcher.record(look, began=turns.line.generation())
    watcher.close()
    turns.line.finish()
    turns.undo()
    assert turns.checkout.read("a.nb") == "in\nout 1\n"
