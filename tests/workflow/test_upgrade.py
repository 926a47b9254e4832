from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from kandev_workflow.removal import delete_workspace
from kandev_workflow.sweep import sweep
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import Merge, Repository, Worktree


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
