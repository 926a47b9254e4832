"""A workspace whose folder holds several repositories. The sandbox's part is in tests/sandbox."""

import asyncio
import shutil
from pathlib import Path

import pytest

from kandev.core.text import new_id
from kandev.server import backups
from kandev_git import base_moves
from kandev_git.commands import GitFailed
from kandev_git.discovery import find_repositories
from kandev_git.plain_files import rests_of
from kandev_queue.prompts import Sender
from kandev_reviews.requests import ask_for_review
from kandev_sessions.models import Message
from kandev_workflow.approvals import approve
from kandev_workflow.attempts.kept_attempt import keep_attempt
from kandev_workflow.attempts.new_attempts import add_attempt
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.models import DraftComment
from kandev_workflow.removal import archive_task, delete_task
from kandev_workflow.retests import run_tests
from kandev_workflow.stale_diffs import refresh_diff_statuses
from kandev_workflow.task_start import Choice, begin_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees import merges
from kandev_worktrees.bundles import FOLDER
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import Job, restore_checkpoint, settle_restores
from kandev_worktrees.checkpoints.watcher import close_interrupted_checkpoints, notes_for_agent
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.folders import FolderUnavailable, prepare_folder
from kandev_worktrees.merges import BaseMoved, BaseNotClean, CannotMerge, MergeConflict, merge_task, settle_merges
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.setup import set_up
from kandev_worktrees.unmerged_work import WorkNotMerged
from tests.support.disks import small_disk
from tests.support.forms import Tab
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent
from tests.support.shop import API, CLIENT, RENAME, Shop
from tests.workflow.test_agent_reviews import Reviewer


class Killed(BaseException):
    pass


def die(*arguments, **options):
    raise Killed


@pytest.fixture
def shop(board):
    update_workspace(board.workspace, sandbox=False)
    return Shop(board.workspace.path)


@pytest.fixture
def task(board, shop):
    task = board.task()
    as_agent(task, RENAME)
    return task


@pytest.fixture
def kill_between(board, task, monkeypatch):
    """Kill the server once `api` has moved, and before `web` has."""

    def run(move, real=base_moves.BaseMove.run):
        (die if move.repository.folder.endswith("web") else real)(move)

    def merge():
        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(base_moves.BaseMove, "run", run)
            merge_task(task, board.user)

    return merge


def turn(board, line, script):
    line.add(script)
    board.work(line, script)


def test_repositories_are_found_two_levels_down_and_once_each(tmp_path):
    for name in ("api", "libs/ui", "a/b/too-deep", ".hidden", "node_modules/left-pad", "api/vendor"):
        (tmp_path / name / ".git").mkdir(parents=True)
        (tmp_path / name / ".git/HEAD").touch()
    folder = Checkout(tmp_path)
    folder.write({"api/.git/worktrees/fix/commondir": "../..\n", "a-fix/.git": "gitdir: ../api/.git/worktrees/fix\n"})
    (tmp_path / "link").symlink_to("libs")
    assert find_repositories(str(tmp_path)) == ["api/", "libs/ui/"]
    assert [find_repositories(str(tmp_path / name)) for name in ("api", "gone")] == [[""], []]


@pytest.mark.parametrize(
    ("pattern", "path", "rests"),
    [
        ("api/.env", "api", {".env"}),
        ("api/.env", "web", set()),
        ("*/.env", "libs/ui", set()),
        ("**/.env", "libs/ui", {"**/.env"}),
        ("libs", "libs/ui", {""}),
        ("config/*.json", "", {"config/*.json"}),
    ],
)
def test_a_glob_from_the_top_is_followed_into_a_repository(pattern, path, rests):
    assert rests_of(pattern, path) == rests


def test_a_task_gets_the_layout_with_one_branch_and_its_own_bases(board, shop):
    shop.add("libs/ui").git("switch", "--create", "develop")
    Checkout.create(shop.folder / "new")
    shop.write({"scripts/test.sh": "true", "libs/README": "", "id_rsa": "", ".npmrc": "", "api/.env": "api's"})
    setup = 'ls -d api libs/ui >made; echo "$WORKSPACE_FOLDER" >>made'
    update_workspace(board.workspace, copy_files=["**/.npmrc", "api/.env"], setup_command=setup)
    task = board.task()
    folder = prepare_folder(task.pk)
    asyncio.run(set_up(folder, new_id(), print))

    top = Checkout(folder.path)
    assert " ".join(sorted(path.name for path in folder.path.iterdir())) == ".npmrc AGENTS.md api libs made scripts web"
    assert (top.read("api/.env"), top.read("scripts/test.sh"), top.read("libs/README")) == ("api's", "true", "")
    assert top.read("made").splitlines() == ["api", "libs/ui", str(shop.folder)]
    assert folder.notices == ("Not in this task, since it had no commit yet: new/",)
    assert (
        len({Checkout(folder.path / name).git("branch", "--show-current") for name in ("api", "libs/ui", "web")}) == 1
    )
    rows = Worktree.objects.order_by("prefix").values_list("prefix", "base_branch", "stage")
    assert list(rows) == [("api/", "main", "ready"), ("libs/ui/", "develop", "ready"), ("web/", "main", "ready")]

    (folder.path / "made").unlink()
    delete_task(task.pk)
    release_worktrees()
    assert (folder.path.exists(), Worktree.objects.count(), shop.api.branches()) == (False, 0, ["main"])


def test_an_approval_names_the_base_of_the_repository_that_changed(board, shop, api):
    shop.web.git("switch", "--create", "develop")
    board.checkout(task := board.task()).write({"web/client.js": "changed\n"})
    assert api(board.user).post(f"/api/tasks/{task.pk}/approve", {}).data["base_branch"] == "develop"


def test_an_admin_leaves_one_out_or_makes_it_read_only(board, shop, api, client, member):
    shop.add("docs")
    admin, route = api(board.user), f"/api/workspaces/{board.workspace.pk}"
    client.force_login(board.user)
    tab = Tab(client, f"/settings/workspaces/{board.workspace.pk}")
    assert admin.patch(route, {"repositories": [{"path": "docs", "included": False}]}).status_code == 200
    assert tab.save(read_only=["web"]).status_code == 302
    assert admin.get(route).data["repositories"] == [
        {"path": "api", "included": True, "writable": True, "forge": None},
        {"path": "docs", "included": False, "writable": True, "forge": None},
        {"path": "web", "included": True, "writable": False, "forge": None},
    ]
    none = [{"path": name, "included": False} for name in ("api", "web")]
    for wrong in (none, [{"path": "../api"}], [{}], ["api"], [{"path": "api", "forge": {"url": "x"}}]):
        assert admin.patch(route, {"repositories": wrong}).status_code == 400
    assert api(member).patch(route, {"repositories": [{"path": "web", "writable": True}]}).status_code == 403

    task, before = board.task(), shop.everything()
    as_agent(task, f"test ! -e docs; {RENAME}")
    with pytest.raises(CannotMerge, match="In web: This repository is read-only"):
        merge_task(task, board.user)
    assert shop.everything() == before
    assert admin.post(f"/api/tasks/{task.pk}/changes/discard", {"path": "web/client.js"}).status_code == 200
    merge_task(task, board.user)
    assert shop.renamed() == [True, False]

    assert "repositories" not in admin.patch(route, {"path": str(shop.api.folder)}).data


@pytest.mark.parametrize("choice", [{"is_included": False}, {"is_writable": False}])
def test_with_no_commit_to_start_from_a_task_stays_out_of_a_repository_that_is_kept_from_it(board, choice):
    folder = Path(board.workspace.path)
    Checkout.create(folder / "private", None if "is_writable" in choice else {"a": "a"})
    new, task = Checkout.create(folder / "new"), board.task()
    update_workspace(board.workspace, sandbox=False, repositories=[{"path": "private", **choice}])
    with pytest.raises(FolderUnavailable, match="Make a first commit"):
        prepare_folder(task.pk)
    new.commit("First", {"a": "a"})
    assert [path.name for path in prepare_folder(task.pk).path.iterdir()] == ["new"]


@pytest.mark.both_databases
def test_there_is_one_diff_one_state_and_one_undo(board, shop, api, monkeypatch):
    line, client = board.session(), api(board.user)
    task, top = board.fresh(line), board.checkout(line)
    route = f"/api/tasks/{task.pk}"
    turn(board, line, RENAME)
    good = client.get(f"{route}/changes").data
    assert ([file["path"] for file in good["files"]], good["folder"]) == (
        ["api/app.py", "web/client.js"],
        str(top.folder),
    )
    assert "+++ b/web/client.js" in client.get(f"{route}/changes/file?path=web/client.js").data["patch"]
    assert client.get(f"{route}/files/search?q=.js").data["paths"] == ["web/client.js"]

    turn(board, line, "rm api/app.py; cd web; echo bad > bad.js; git add .; git commit -qm Bad")
    bad = checkpoints_of(task).last()
    assert (bad.file_count, checkpoints_of(task).count()) == (2, 2)
    assert client.post(f"{route}/merge", {"state": good["state"]}).data["code"] == "changes_moved"

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(Job, "confirm", die)
        restore_checkpoint(task, str(bad.pk))
    settle_restores()
    assert [(top.folder / name).exists() for name in ("api/app.py", "web/bad.js")] == [False, True]

    restore_checkpoint(task, str(bad.pk))
    assert client.get(f"{route}/changes").data["state"] == good["state"]
    assert Checkout(top.folder / "web").git("log", "--format=%s") == "Begin"

    merged = client.post(f"{route}/merge", {"state": good["state"]}).data["merges"]
    assert ([each["repository"] for each in merged], shop.renamed()) == (["api", "web"], [True, True])
    assert client.get(f"{route}/changes?merge={merged[1]['id']}").data["files"] == good["files"]


def test_a_repository_with_no_change_is_left_alone(board, shop):
    shop.web.git("switch", "--detach")
    task, before = board.task(), shop.everything()
    as_agent(task, "sed -i s/price/cost/ api/app.py")
    merge_task(task, board.user)
    assert (shop.renamed(), shop.everything()[1], Merge.objects.get().prefix) == ([True, False], before[1], "api/")
    with pytest.raises(CannotMerge, match="nothing to merge"):
        merge_task(task, board.user)


def test_a_refusal_in_the_last_repository_changes_none(board, shop, task):
    def refused(kind, words):
        before = shop.everything()
        with pytest.raises(kind, match=words):
            merge_task(task, board.user)
        assert (shop.everything(), Merge.objects.count(), board.fresh(task).files_locked_for) == (before, 0, "")

    shop.web.write({"client.js": "mine"})
    refused(BaseNotClean, "web/client.js")
    shop.web.commit("Mine", {"client.js": "mine"})
    refused(MergeConflict, "web/client.js")
    shop.web.git("reset", "--hard", "HEAD^")
    # Only git's own attempt finds this, when `api` has moved already.
    shop.web.hook("reference-transaction", '[ "$1" != prepared ] || ! grep -q refs/heads/main')
    refused(GitFailed, "In web: ")
    (shop.web.folder / ".git/hooks/reference-transaction").unlink()
    merge_task(task, board.user)
    assert shop.renamed() == [True, True]


def test_a_full_disk_changes_none(board, tmp_path):
    with small_disk(tmp_path / "disk", 2) as disk:
        shop = Shop(disk.folder / "shop")
        update_workspace(board.workspace, path=str(shop.folder), sandbox=False)
        task, before = board.task(), shop.everything()
        as_agent(task, f"{RENAME}; yes | head -c 3000000 > web/large.txt")
        with pytest.raises(GitFailed, match=r"(?s)In web: .*large\.txt"):
            merge_task(task, board.user)
        assert shop.everything() == before


@pytest.mark.both_databases
@pytest.mark.parametrize("then", ["the sweep", "a second kill", "a new task", "a merge in one"])
def test_a_merge_that_was_killed_halfway_is_taken_back(board, shop, task, kill_between, monkeypatch, then):
    before = shop.everything()
    update_workspace(board.workspace, path=str(shop.api.folder))
    as_agent(alone := board.task(), "echo new > new.txt")
    kill_between()
    assert shop.renamed() == [True, False]
    if then == "a second kill":
        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(base_moves.Rollback, "unstage", lambda it, spared: it.git.folder.endswith("api") and die())
            settle_merges()
    if then == "a new task":
        assert board.checkout(board.task()).read("app.py") == API
    elif then == "a merge in one":
        merge_task(alone, board.user)
    else:
        settle_merges()
        assert shop.everything() == before
    assert (shop.renamed(), board.fresh(task).files_locked_for, task.merges.count()) == ([False, False], "", 0)


@pytest.mark.parametrize("both", [False, True])
def test_a_killed_merge_that_somebody_has_built_on_is_finished(board, shop, task, kill_between, both):
    kill_between()
    for checkout in [shop.api, *[shop.web] * both]:
        checkout.commit("Mine", {"mine.txt": "mine"})
    settle_merges()
    assert (shop.renamed(), shop.api.read("mine.txt")) == ([True, not both], "mine")
    if both:
        assert board.fresh(task).attention == "not_merged"
        merge_task(task, board.user)
        assert (shop.renamed(), board.fresh(task).attention) == ([True, True], "")


def test_a_kill_after_the_last_move_leaves_both_merged(board, shop, monkeypatch):
    line = board.session()
    as_agent(task := board.fresh(line), RENAME)
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(merges, "confirm_merge", die)
        merge_task(task, board.user)
    settle_merges()
    assert (shop.renamed(), task.merges.exclude(merged_at=None).count()) == ([True, True], 2)
    assert "now complete" in Message.objects.get(kind="notice").text


def test_the_line_tests_against_every_base_even_one_that_the_task_left_alone(board, shop):
    board.use_template()
    task = board.task()
    board.move(task, "Implement")
    board.work(task, "sed -i s/price/cost/ api/app.py")
    board.work(task)
    shop.web.commit("Theirs", {"theirs.js": CLIENT})
    refresh_diff_statuses()
    assert (diff_status_of(task).behind, diff_status_of(task).has_passed) == (1, True)
    with pytest.raises(BaseMoved, match="In web: "):
        merge_task(task, board.user, up_to_date=True)

    approve(task, board.user)
    advance_lines()
    assert (board.where(task), shop.renamed()) == ("Test", [False, False])
    board.work(task, "test -e web/theirs.js")
    advance_lines()
    assert (board.where(task), shop.renamed()) == ("Done", [True, False])
    assert shop.web.git("log", "--format=%s").split() == ["Theirs", "Begin"]


def test_archive_and_backups_cover_every_repository_and_the_top(board, shop, task, settings, tmp_path):
    settings.HOME = tmp_path / "data"
    settings.HOME.mkdir()
    top = board.checkout(task)
    as_agent(task, "echo mine >> AGENTS.md; mkdir web/dist; echo built > web/dist/app.js")
    with pytest.raises(WorkNotMerged) as refusal:
        archive_task(task.pk)
    named = [(work["files"], work["ignored"]) for work in refusal.value.details["work"]]
    assert named == [(["api/app.py"], ["AGENTS.md"]), (["web/client.js"], ["web/dist/"])]

    assert backups._save_work(settings.HOME / FOLDER) == []
    shutil.rmtree(settings.WORKTREES)
    assert prepare_folder(task.pk).notices == ()
    assert as_agent(task, "grep -c cost api/app.py web/client.js; tail -qn1 AGENTS.md web/dist/app.js").split() == [
        *("api/app.py:1", "web/client.js:1", "mine", "built")
    ]

    def archive():
        with pytest.raises(WorkNotMerged) as refusal:
            archive_task(task.pk)
        archive_task(task.pk, refusal.value.details["confirm"])
        release_worktrees()

    as_agent(task, "git -C api restore app.py")
    archive()
    assert top.read("api/app.py") == API
    merge_task(task, board.user)
    archive()
    assert (top.folder.exists(), shop.api.branches(), shop.web.branches()) == (False, ["main"], ["main"])
    assert [path for path in Path(settings.WORKTREES).rglob(f"{top.folder.name}*") if ".locks" not in path.parts] == []


@pytest.fixture
def edited_top(board, shop):
    """A task that is about to be tested, whose agent has changed, added and deleted files at the top."""
    board.use_template()
    shop.write({"test.sh": "theirs\n", "checks/strict.sh": "strict\n", "ports.yml": "PORT\n"})
    update_workspace(board.workspace, setup_command="echo generated > schema.py; sed -i s/PORT/81/ ports.yml")
    task = board.task()
    asyncio.run(set_up(prepare_folder(task.pk), new_id(), print))
    board.move(task, "Implement")
    board.work(task, f"{RENAME}; echo mine > test.sh; echo new > helper.py; rm -r checks")
    return task


def files_at(top):
    paths = (path.relative_to(top.folder) for path in top.folder.rglob("*") if path.is_file())
    return {str(path): top.read(path).strip() for path in paths if path.parts[0] not in ("api", "web", "AGENTS.md")}


SET_UP = {"schema.py": "generated", "ports.yml": "81"}
EDITED = SET_UP | {"test.sh": "mine", "helper.py": "new"}


def test_a_test_sees_the_top_as_it_would_be_after_the_merge(board, shop, edited_top):
    task, top, session = edited_top, board.checkout(edited_top), board.current(edited_top)
    shop.write({"checks/later.sh": "later"})
    watcher = board.begin(session)
    assert files_at(top) == SET_UP | {"test.sh": "theirs", "checks/strict.sh": "strict", "checks/later.sh": "later"}
    watcher.record(watcher.look(), ended=session.generation())
    watcher.close(), session.finish("failed")
    assert (files_at(top), (top.folder / "checks").exists()) == (EDITED, False)
    assert notes_for_agent(task.pk)[0].endswith(": checks/later.sh, checks/strict.sh, helper.py, test.sh")

    # A person saves the script while the test has the workspace's version. Both edits stay, and nothing piles up.
    board.work(task, "echo more >> api/app.py")
    for _run in range(2):
        board.work(task, "grep theirs test.sh; echo saved > test.sh")
        run_tests(task.pk, Sender.person(board.user))
    [beside] = files_at(top).keys() - EDITED.keys()
    assert files_at(top) == EDITED | {"test.sh": "saved", beside: "mine"}


@pytest.mark.parametrize("then", ["the sweep", "the next turn", "a backup"])
def test_edits_at_the_top_outlast_a_kill_during_a_test(board, edited_top, settings, tmp_path, then):
    task, top, session = edited_top, board.checkout(edited_top), board.current(edited_top)
    board.begin(session).close()
    assert top.read("test.sh") == "theirs\n"
    with pytest.raises(WorkNotMerged) as refusal:
        archive_task(task.pk)
    assert {"helper.py", "test.sh"} <= {*refusal.value.details["work"][0]["ignored"]}
    session.finish("stopped" if then == "the sweep" else "failed")
    if then == "the sweep":
        close_interrupted_checkpoints()
    elif then == "the next turn":
        board.begin(board.current(task)).close()
    else:
        settings.HOME = tmp_path / "data"
        settings.HOME.mkdir()
        assert backups._save_work(settings.HOME / FOLDER) == []
        shutil.rmtree(settings.WORKTREES)
        asyncio.run(set_up(prepare_folder(task.pk), new_id(), print))
        # A backup records no deletion.
        shutil.rmtree(top.folder / "checks")
    assert files_at(top) == EDITED
    if then == "a backup":
        board.work(task, "echo more >> api/app.py")
        board.work(task, "grep theirs test.sh; grep generated schema.py; grep 81 ports.yml; test ! -e helper.py")


def test_attempts_start_from_the_same_commits_and_the_kept_one_lands_in_both(board, shop, api, client):
    board.use_template()
    other, starts = board.other_agent(), [each.git("rev-parse", "main") for each in (shop.api, shop.web)]
    first = begin_task(board.user, board.workspace, "Rename", "Do it", None, step=board.step("Implement"))
    board.work(first, "echo first > web/first.js")
    for each in (shop.api, shop.web):
        each.commit("Meanwhile", {"later.txt": "later"})
    second = add_attempt(board.user, first.pk, Choice(other))
    board.work(second, RENAME)
    for task in (first, second):
        board.work(task)
        top = board.checkout(task).folder
        assert [Checkout(top / name).git("rev-parse", "HEAD") for name in ("api", "web")] == starts

    ask_for_review(second.pk, board.user, board.agent)
    reviewer = Reviewer(board).begin()
    reviewer.call("add_review_comment", path="web/client.js", line=1, text="Good")
    reviewer.end("approve")
    listed = api(board.user).get(f"/api/tasks/{first.pk}/attempts").data["attempts"]
    assert [(each["tests"], each["files"], each["review"]) for each in listed] == [
        ("passed", 1, None),
        ("passed", 2, "approved"),
    ]
    client.force_login(board.user)
    _head, *columns = client.get(f"/tasks/{first.pk}/attempts").text.split("data-attempt=")
    assert [("<h3>Reviewer</h3>" in each, "In short" in each) for each in columns] == [(True, False), (True, True)]
    rows = client.get(f"/tasks/{first.pk}/attempts/files").context["rows"]
    assert [row.name for row in rows] == ["api/app.py", "web/client.js", "web/first.js"]

    keep_attempt(second.pk)
    # The reviewer's comment is in this person's draft, which would hold up their approval.
    DraftComment.objects.all().delete()
    approve(board.fresh(second), board.user), advance_lines()
    board.work(second, "cat api/later.txt web/later.txt"), advance_lines()
    assert (board.where(second), shop.renamed()) == ("Done", [True, True])
    assert (board.fresh(first).archived_at is not None, (shop.web.folder / "first.js").exists()) == (True, False)
