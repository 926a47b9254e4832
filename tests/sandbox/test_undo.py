import pytest

from kandev_workflow.checkpoints.records import checkpoints_of
from kandev_workflow.checkpoints.restoring import restore_checkpoint
from kandev_workflow.readiness import review_of
from kandev_workflow.worktrees.changes import changes_of
from tests.support.sandboxes import as_agent

pytestmark = pytest.mark.one_database


def test_a_sandboxed_turn_is_undone_with_its_commit(confined, repository):
    line = confined.line()
    task, checkout = confined.fresh(line), confined.checkout(line)
    as_agent(task, "echo good > app.py")
    line.add("spoil")
    watcher = confined.begin(line)
    as_agent(task, "echo bad > app.py; echo forced > .env; git add --force .; git commit -qm Bad")
    watcher.record(watcher.look(), ended=line.generation())
    watcher.close()
    line.finish()
    with changes_of(task) as changes:
        assert review_of(task).state == changes.state

    assert restore_checkpoint(task, str(checkpoints_of(task).get().pk)).branch_restored
    assert (checkout.read("app.py"), repository.git("log", "--branches", "--format=%s")) == ("good\n", "Begin")
