import pytest
from django.utils import timezone

from kandev_forges.models import Feedback, PullRequest
from kandev_git.byproducts import RECORD, fingerprint
from kandev_workflow.landings import line_name, places
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.models import Landing
from kandev_workflow.removal import delete_workspace
from kandev_workflow.sweep import sweep
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import Merge, Repository, Worktree
from kandev_worktrees.task_files import byproducts_of
from tests.support.schema import rolled_back

pytestmark = pytest.mark.both_databases


def test_stored_worktrees_and_merges_keep_their_repository_and_it_goes_with_the_last_of_them(board):
    cut, moved, in_place = (board.task().pk for _ in range(3))
    with rolled_back(("kandev_worktrees", "0001_initial")) as old:
        worktrees, merges = (old.get_model("kandev_worktrees", name).objects for name in ("Worktree", "Merge"))
        for task, path in [(cut, "/now"), (moved, "/before"), (None, "/now"), (in_place, "")]:
            folder = path and f"{board.workspace.path}{path}/task"
            worktrees.create(task_id=task, repository=path, path=folder, stage="planned" if path else "in_place")
        for task in (cut, None):
            merges.create(task_id=task, repository="/now", merged_at=timezone.now())

    assert [find_worktree(task).repository_path for task in (cut, moved, in_place)] == ["/now", "/before", ""]
    assert sorted(board.workspace.repositories.values_list("path", flat=True)) == ["/before", "/now"]
    for worktree in (find_worktree(cut), Worktree.objects.get(task=None)):
        assert worktree.finished_merges().get().task_id == worktree.task_id

    delete_workspace(board.workspace.pk)
    for _ in range(2):
        sweep()
    assert [model.objects.count() for model in (Worktree, Merge, Repository)] == [0, 0, 0]


def test_tasks_that_were_stored_as_due_to_merge_go_on_in_the_line(board, repository):
    board.use_template()
    done, (entered, retested, other) = board.set_step("Done", merges_on_entry=True), [board.task() for _ in range(3)]
    for task in (entered, retested):
        board.checkout(task).write({f"{task.pk}.txt": "new\n"})
    test = board.step("Test")
    with rolled_back(("kandev_workflow", "0011_condition")) as old:
        tasks = old.get_model("kandev_tasks", "Task").objects
        tasks.filter(pk=entered.pk).update(step=done.pk, merge_due=True)
        tasks.filter(pk=retested.pk).update(step=test.pk, merge_due=True, merging_step=done.pk)

    assert places([entered.pk, retested.pk, other.pk]) == {entered.pk: 1, retested.pk: 2}
    assert {*Landing.objects.values_list("line", "step")} == {(line_name(str(repository.folder), "main"), done.pk)}
    advance_lines()
    assert (board.where(entered), board.play(entered)) == ("Test", "make test")


def test_stored_pull_requests_and_set_up_files_come_through_whole(board, repository):
    tasks = [board.task(), board.task()]
    for task in tasks:
        board.checkout(task).write({"packages/a.js": "installed\n", ".env": "A=1\n"})
    fresh, tested = (find_worktree(task.pk) for task in tasks)
    made = {each.pk: {name: fingerprint(each.path, name) for name in (".env", "packages/")} for each in (fresh, tested)}
    # Only one has a record already, from a test run.
    (byproducts_of(fresh).folder / RECORD).unlink(missing_ok=True)
    (byproducts_of(tested).folder / RECORD).write_text('[{"report.txt": "1"}, "", [], ["a.py"], ["b.py"]]')
    before = [("kandev_forges", "0005_watch_problems"), ("kandev_worktrees", "0006_several_repositories")]
    with rolled_back(*before) as old:
        for key, files in made.items():
            old.get_model("kandev_worktrees", "Worktree").objects.filter(pk=key).update(setup_files=files)
        pulls, notes = (old.get_model("kandev_forges", name).objects for name in ("PullRequest", "Feedback"))
        for number, task in enumerate(tasks, 7):
            checks, reviews = [{"name": "ci", "result": "failed"}], [{"name": "team", "result": "approved"}]
            stored = pulls.create(task_id=task.pk, number=number, head="abc", checks=checks, reviews=reviews)
            stored.feedback.create(kind="comment", key="1", text=f"Rename {number}.", stage="reply_due", reply="Done.")
            stored.feedback.create(kind="check", key="ci", head="abc", name="ci", text="Red")
        stored_pulls, stored_notes = list(pulls.order_by("number").values()), list(notes.values())

    assert list(PullRequest.objects.order_by("number").values(*stored_pulls[0])) == stored_pulls
    assert list(Feedback.objects.values(*stored_notes[0])) == stored_notes
    for number, task in enumerate(tasks, 7):
        task.pull_requests.create(prefix="web/").feedback.create(kind="comment", key="1")
        pull = task.pull_requests.first()
        assert (pull.prefix, [note.text for note in pull.feedback.all()]) == ("", [f"Rename {number}.", "Red"])

    for worktree in (fresh, tested):
        left = byproducts_of(worktree)
        assert (left.is_installed("packages/"), left.holds(".env")) == (True, True)
    assert left.made == made[tested.pk] | {"report.txt": "1"}
    assert (left.aside, left.spared) == (["a.py"], [".env", "b.py", "packages/"])
