"""The paths that a task changed, before and after its merge."""

import pytest

from kandev_search.indexer import due_jobs
from kandev_workflow.approvals import merge_at_once
from kandev_worktrees.models import Merge
from tests.search.test_search import index, search
from tests.workflow.conftest import board, repository  # noqa: F401

pytestmark = pytest.mark.both_databases


def test_a_changed_path_is_found_while_it_is_in_the_diff_and_once_it_is_merged(board, repository, admin):  # noqa: F811
    def found():
        index()
        return {hit["excerpt"]: hit["url"] for hit in search(admin, "lib")["results"] if hit["kind"] == "path"}

    session = board.session()
    session.add("A"), session.add("B")
    board.work(session, "mkdir lib; echo 1 > lib/dropped.py")
    assert list(found()) == ["lib/dropped.py"]
    board.work(session, "mv lib/dropped.py lib/編碼.py")
    assert list(found()) == ["lib/編碼.py"]
    merge_at_once(board.fresh(session), admin)
    assert f"merge={Merge.objects.get().pk}" in found()["lib/編碼.py"]
    assert len(due_jobs()) == 1
