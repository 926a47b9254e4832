"""A test's result is tied to the files that it ran on."""

import re

import pytest

from kandev.core.stale_edits import version_of
from kandev.workbench.cards import columns_of
from kandev.workbench.templatetags.task import work_mark
from kandev_git.patches import highlighted, with_changed_words
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Message
from kandev_workflow.removal import archive_task
from kandev_workflow.sessions import make_current
from kandev_workflow.sweep import sweep
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.restore import restore_checkpoint
from kandev_worktrees.diff_status import diff_status_of, refresh_diff_status
from kandev_worktrees.merges import merge_task
from kandev_worktrees.models import Worktree
from tests.support.inbox import items_of, told


@pytest.fixture
def task(board, repository):
    board.use_template()
    task = board.task()
    board.move(task, "Implement")
    return task


def on_card(board):
    [diff_status] = [card.diff_status for column in columns_of(board.workspace, {}) for card in column.cards]
    return diff_status


def needs(board):
    return told(board.user)


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_fix_that_breaks_the_tests_cannot_look_ready(board, task, api, checkpoints):
    update_workspace(board.workspace, use_checkpoints=checkpoints)
    client, route = api(board.user), f"/api/tasks/{task.pk}/changes"
    board.begin(board.current(task))
    mark = work_mark(board.fresh(task))
    board.work(task, "echo work >> app.py")
    assert work_mark(board.fresh(task)) not in ("", mark), "Changes is read again before the test starts"
    assert (client.get(route).data["test"], on_card(board).verdict) == (None, "untested")
    board.work(task, "echo made by the test > report.txt")
    changes = client.get(route).data
    assert (board.where(task), changes["test"]) == ("Review", {"passed": True, "state": changes["state"]})
    assert needs(board) == [("Ready", "It has changes to review.")]

    board.current(task).add("a question")
    board.work(task, "git add .; git commit -qm Same")
    assert (board.where(task), on_card(board).verdict) == ("Review", "passed")
    board.current(task).add("a fix")
    board.work(task, "echo broken >> app.py")
    assert (board.where(task), on_card(board).verdict, needs(board)) == ("Test", "changed", [])
    board.work(task, outcome="failed")
    assert (board.where(task), on_card(board).verdict, on_card(board).added) == ("Implement", "failed", 2)


def test_a_fix_for_a_failure_that_stays_in_its_step_is_tested_again(board, task):
    board.workspace.steps.update(on_failure=None)
    agent = board.current(task)
    board.work(task, "echo broken >> app.py")
    board.work(task, outcome="failed")
    make_current(agent.identity)
    agent.add("Fix it")
    board.work(task, "echo fixed >> app.py")
    board.work(task)
    assert (board.where(task), on_card(board).verdict) == ("Review", "passed")


def test_an_implement_step_that_changed_nothing_waits_for_a_person(board, task):
    session = board.current(task)
    with locked_queue(session.identity) as queue:
        queue.record(Message(kind="answer", text="I looked. " * 100 + "\n\nWhich database?"))
    board.work(task)
    [item] = items_of(board.user)
    assert (board.where(task), item.status.label, item.summary) == ("Implement", "No changes", "…Which database?")

    session.add("SQLite")
    board.work(task, outcome="failed", reason="Out of credit")
    assert needs(board) == [("Failed", "The last turn failed. Out of credit")]
    session.add("Try again")
    session.add("Explain it")
    board.work(task, "echo work >> app.py")
    board.work(task)
    assert (board.where(task), needs(board)) == ("Test", [])


def test_a_step_that_added_nothing_to_earlier_work_does_not_say_no_changes(board, task):
    board.work(task, "echo work >> app.py"), board.work(task)
    board.move(task, "Implement"), board.work(task)
    assert on_card(board).file_count == 1
    assert needs(board) == [("Nothing new", "The agent changed no file in this step, so the task stays there.")]


def test_changes_speaks_of_no_worktree_only_if_none_is_coming(board, task, client):
    def shown():
        page = client.get(f"/tasks/{task.pk}/changes/files").text
        return "no worktree" in page, "What the agent writes shows here" in page

    client.force_login(board.user)
    assert shown() == (False, True)
    update_workspace(board.workspace, use_worktrees=False)
    assert shown() == (True, False)
    Worktree.objects.create(task=task, stage=Worktree.Stage.PLANNED)
    assert shown() == (False, True)


def test_a_board_without_the_switches_keeps_its_ways(board, repository):
    board.use_template()
    board.workspace.steps.update(requires_changes=False, retests=False)
    task = board.task()
    board.move(task, "Implement")
    board.work(task)
    board.work(task)
    board.current(task).add("a fix")
    board.work(task, "echo fix >> app.py")
    assert (board.where(task), on_card(board).verdict) == ("Review", "changed")


def test_a_command_typed_in_the_test_step_is_no_test(board, task):
    board.work(task, "echo work >> app.py")
    board.current(task).add("echo unseen >> app.py")
    board.work(task)
    board.work(task, "echo unseen >> app.py")
    assert (board.where(task), on_card(board).verdict) == ("Review", "changed")


def test_a_slow_reader_does_not_overwrite_what_a_turn_found(board, task):
    board.begin(board.current(task))
    diff_status = diff_status_of(task)
    with changes_of(task) as seen:
        board.work(task, "echo work >> app.py")
        board.work(task)
        diff_status.file_count = -1
        refresh_diff_status(diff_status, seen)
    assert on_card(board).verdict == "passed"


def test_the_card_follows_the_base_and_a_merged_task_shows_what_it_merged(board, task, repository, client):
    board.work(task, "echo mine > app.py")
    board.work(task)
    repository.commit("Theirs", {"app.py": "theirs\n"})
    sweep()
    assert (on_card(board).behind, on_card(board).conflicts) == (1, ["app.py"])
    repository.git("revert", "--no-edit", "HEAD")
    sweep()
    assert (on_card(board).behind, on_card(board).conflicts) == (2, [])

    merge_task(task, board.user)
    sweep()
    assert (on_card(board).file_count, needs(board)) == (0, [])
    client.force_login(board.user)
    for _ in ("with its worktree", "without"):
        shown = client.get(f"/tasks/{task.pk}/changes/files").text
        assert ("Merged into main" in shown, ">mine<" in shown) == (True, True)
        archive_task(task.pk)
        sweep()


def test_after_a_squash_changes_describes_the_merge_and_the_task_is_not_behind_itself(board, task, repository, client):
    caches = "mkdir __pycache__ .cache; touch __pycache__/a.pyc .cache/CACHEDIR.TAG .env"
    board.work(task, f"echo mine > app.py; printf '.env\\n.cache\\n__pycache__\\n' > .gitignore; {caches}")
    board.work(task)
    client.force_login(board.user)
    route = f"/tasks/{task.pk}/changes/files"
    assert client.get(route).context["ignored"] == [".env"]

    merge_task(task, board.user, squash=True)
    shown = client.get(route).text
    assert ("2 files" in shown, "0 files" in shown, "behind" in shown) == (True, False, False)
    board.current(task).add("more")
    board.work(task, "echo more >> app.py")
    assert on_card(board).behind == 0


def test_each_undo_says_what_it_undid(board, task):
    board.work(task, "echo mine > app.py")
    board.work(task)
    undo = restore_checkpoint(task, str(task.checkpoints.earliest("pk").pk))
    restore_checkpoint(task, str(undo.checkpoint.pk))
    assert [notice.text for notice in Message.objects.filter(kind="notice")] == [
        "The files were put back as they were before turn 1, “Task”.",
        "An undo was taken back, so the files are as they were before it.",
    ]


def test_a_comment_that_another_page_has_edited_is_not_replaced_or_removed(board, task, api):
    client, route = api(board.user), f"/api/tasks/{task.pk}/review/a"
    comment, stale = {"path": "app.py", "line": 1}, f"{route}?version={version_of('First')}"
    client.put(route, comment | {"text": "First"})
    assert [client.put(stale, comment | {"text": "Second"}).status_code for _ in range(2)] == [200, 200]
    assert (client.put(stale, comment | {"text": "Mine"}).status_code, client.delete(stale).status_code) == (409, 409)


def test_comments_wait_for_their_author_and_go_once_as_one_prompt(board, repository, api, member, stranger):
    line = board.session()
    client, route = api(board.user), f"/api/tasks/{line.identity.task_id}/review"
    for key, number, text in [
        ("b", 9, "Draft"),
        ("b", 9, "Second"),
        ("a", 2, "First"),
        ("c", 5, "Gone"),
        ("d", 1, "Later"),
    ]:
        client.put(f"{route}/{key}", {"path": "app.py", "line": number, "text": text})
    client.delete(f"{route}/c")
    assert (api(member).get(route).data["comments"], api(stranger).get(route).status_code) == ([], 404)
    assert [client.post(route, {"comment_ids": ["a", "b"]}).status_code for _ in range(2)] == [201, 409]
    assert line.run_dry() == [
        "Review comment on line 2 of app.py:\n\nFirst\n\n---\n\nReview comment on line 9 of app.py:\n\nSecond"
    ]
    archive_task(line.identity.task_id)
    assert client.post(route).status_code >= 400
    assert [comment["text"] for comment in client.get(route).data["comments"]] == ["Later"]


@pytest.mark.parametrize("name", ["a.py", "plain"])
def test_changed_words_are_marked_and_stay_text(name):
    [hunk] = with_changed_words(
        highlighted('@@ -1,2 +1,2 @@\n-if a < b: x = "old"\n-gone\n+if a > b: x = "<i>"\n+new', name)
    )
    marks = ["".join(re.findall("<mark>(.*?)</mark>", line.html)) for line in hunk.lines]
    assert marks == ["&lt;old", "", "&gt;&lt;i&gt;", ""]
