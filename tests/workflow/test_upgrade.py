import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from kandev_workflow.landings import line_name, places
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.models import Landing
from kandev_workflow.removal import delete_workspace
from kandev_workflow.sweep import sweep
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import Merge, Repository, Worktree

pytestmark = pytest.mark.both_databases


def test_stored_worktrees_and_merges_keep_their_repository_and_it_goes_with_the_last_of_them(board):
    cut, moved, in_place = (board.task().pk for _ in range(3))
    latest = MigrationExecutor(connection).loader.graph.leaf_nodes()
    try:
        old = MigrationExecutor(connection).migrate([("kandev_worktrees", "0001_initial")]).apps
        worktrees, merges = (old.get_model("kandev_worktrees", name).objects for name in ("Worktree", "Merge"))
        for task, path in [(cut, "/now"), (moved, "/before"), (None, "/now"), (in_place, "")]:
            folder = path and f"{board.workspace.path}{path}/task"
            worktrees.create(task_id=task, repository=path, path=folder, stage="planned" if path else "in_place")
        for task in (cut, None):
            merges.create(task_id=task, repository="/now", merged_at=timezone.now())
    finally:
        MigrationExecutor(connection).migrate(latest)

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
    test, latest = board.step("Test"), MigrationExecutor(connection).loader.graph.leaf_nodes()
    try:
        old = MigrationExecutor(connection).migrate([("kandev_workflow", "0011_condition")]).apps
        tasks = old.get_model("kandev_tasks", "Task").objects
        tasks.filter(pk=entered.pk).update(step=done.pk, merge_due=True)
        tasks.filter(pk=retested.pk).update(step=test.pk, merge_due=True, merging_step=done.pk)
    finally:
        MigrationExecutor(connection).migrate(latest)

    assert places([entered.pk, retested.pk, other.pk]) == {entered.pk: 1, retested.pk: 2}
    assert {*Landing.objects.values_list("line", "step")} == {(line_name(str(repository.folder), "main"), done.pk)}
    advance_lines()
    assert (board.where(entered), board.play(entered)) == ("Test", "make test")


def test_a_stored_pull_request_keeps_its_task_and_its_feedback(board):
    task, latest = board.task(), MigrationExecutor(connection).loader.graph.leaf_nodes()
    try:
        old = MigrationExecutor(connection).migrate([("kandev_forges", "0005_watch_problems")]).apps
        stored = old.get_model("kandev_forges", "PullRequest").objects.create(task_id=task.pk, number=7)
        stored.feedback.create(kind="comment", key="1", text="Rename it.")
    finally:
        MigrationExecutor(connection).migrate(latest)

    task.pull_requests.create(prefix="web/").feedback.create(kind="comment", key="1")
    pull = task.pull_requests.first()
    assert (pull.number, pull.prefix, pull.feedback.get().text) == (7, "", "Rename it.")
