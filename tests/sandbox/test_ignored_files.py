"""Files that git ignores: how they get into a task, and that none is lost with it unasked."""

import asyncio
import shutil

import pytest

from kandev.core.text import new_id
from kandev_workflow.removal import archive_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees import setup
from kandev_worktrees.bundles import FOLDER, bundle_name, save_work
from kandev_worktrees.checkpoints.restore import discard_file, restore_checkpoint
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.folders import exchange_and_open_git, prepare_folder
from kandev_worktrees.merges import merge_task
from kandev_worktrees.models import Worktree
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.unmerged_work import find_losses, find_work
from tests.support.forms import Tab, browser_of
from tests.support.sandboxes import as_agent


@pytest.fixture(params=["sandbox", "no sandbox"])
def task(request, board, repository):
    update_workspace(board.workspace, sandbox=request.param == "sandbox")
    repository.commit("Ignore more", {".gitignore": ".env*\n*.local\nbuilt/\n__pycache__/\n"})
    return board.task()


def set_up(task):
    asyncio.run(setup.set_up(prepare_folder(task.pk), new_id(), lambda output: None))


def losses(field):
    return [name for work in find_losses(Worktree.objects.all()) for name in getattr(work, field)]


def test_named_files_are_copied_unless_a_merge_would_commit_them(board, task, repository, api):
    names = [".env", "api/.env.test", "a.local", "b.local", "built/x/y", "draft.txt", "late.key", ".envrc"]
    repository.write(dict.fromkeys(names, "mine") | {".worktreeinclude": "# Ours\n*.local\n!b.local\ndraft.txt\n*.key"})
    repository.write({".gitignore": repository.read(".gitignore") + "*.key\n", "app.py": "uncommitted"})
    (repository.folder / ".env").chmod(0o600)
    route, client = f"/api/workspaces/{board.workspace.pk}", api(board.user)
    for bad in ("../x", "/etc/passwd", "~/.ssh", "."):
        assert client.patch(route, {"copy_files": [bad]}).status_code == 400
    client.patch(route, {"copy_files": [".env", "*/.env.*", "built/", "app.py", "typo"]})

    absent, exposed = prepare_folder(task.pk).notices
    assert ("no typo to copy" in absent, exposed.endswith(": late.key")) == (True, True)
    listed = as_agent(task, "git ls-files --others; stat -c %a .env; git status --short")
    assert listed.split() == [".env", "a.local", "api/.env.test", "built/x/y", "600"]
    assert losses("ignored") == []
    (repository.folder / "a.local").unlink()
    as_agent(task, "echo ours > .env")
    assert (losses("ignored"), repository.read(".env")) == ([".env", "a.local"], "mine")


def test_the_form_offers_env_files_and_stores_the_list(board, repository, member):
    repository.write({".gitignore": ".env*\nnode_modules/\n", "node_modules/x/.env": ""})
    repository.write({".env": "", "api/.env.local": "", "api/main.py": ""})
    browser, asked = browser_of(board.user), {"path": board.workspace.path}
    assert browser.get("/settings/env-files", asked).json() == {"files": [".env", "api/.env.local"]}
    assert browser.get("/settings/env-files", {"path": "/half/typ\0"}).json() == {"files": []}
    assert browser_of(member).get("/settings/env-files", asked).status_code in (403, 404)
    Tab(browser, f"/settings/workspaces/{board.workspace.pk}").save(copy_files=".env\r\n\r\n api/* ")
    board.workspace.refresh_from_db()
    assert board.workspace.copy_files == [".env", "api/*"]


def test_hooks_in_an_ignored_folder_come_along(task, repository):
    repository.write({".husky/_/.gitignore": "*", ".husky/_/pre-commit": "#!/bin/sh\necho refused; exit 1"})
    (repository.folder / ".husky/_/pre-commit").chmod(0o755)
    repository.git("config", "core.hooksPath", ".husky/_")
    assert as_agent(task, "git status --short; ! git commit -q --allow-empty -m Try 2>&1") == "refused"


def test_a_sandboxed_task_cannot_widen_what_is_copied(confined, repository, api):
    as_agent(task := confined.task(), "echo '*' > .worktreeinclude")
    assert "lets files into the sandbox" in api(confined.user).post(f"/api/tasks/{task.pk}/merge").data["error"]


def test_a_failed_setup_names_the_path_that_the_sandbox_hides(confined, repository):
    repository.write({".env": "KEY"})
    task = confined.task()
    for script in ('cp "$WORKSPACE_FOLDER/.env" .', 'test -f "${WORKSPACE_FOLDER}"/.env'):
        update_workspace(confined.workspace, setup_command=script)
        with pytest.raises(setup.SetupFailed) as failure:
            set_up(task)
        assert f"The sandbox hides {repository.folder}/.env. Name" in failure.value.details["hidden"]
    update_workspace(confined.workspace, setup_command='ls /usr/bin/env /tmp "$PWD" /no/such 2>/dev/null')
    with pytest.raises(setup.SetupFailed) as failure:
        set_up(task)
    assert not failure.value.details["hidden"]


def test_archive_asks_about_each_ignored_file_that_set_up_did_not_make(board, task, api):
    update_workspace(board.workspace, setup_command="mkdir built; echo 1 > built/a; echo 1 > made.local")
    as_agent(task, "echo typed > .env")
    set_up(task)
    as_agent(task, "echo 2 >> made.local; mkdir {.,built}/__pycache__; touch {.,built}/__pycache__/a.pyc")
    client, route, checkout = api(board.user), f"/api/tasks/{task.pk}", board.checkout(task)
    assert client.delete(route).data["work"][0]["ignored"] == [".env", "made.local", "built/"]
    refusal = client.post(f"{route}/archive")
    assert (refusal.status_code, refusal.data["work"][0]["ignored"]) == (409, [".env", "made.local"])

    client.post(f"{route}/archive?confirm={refusal.data['confirm']}")
    checkout.write({"late.local": "written while the agent stopped"})
    release_worktrees()
    assert checkout.read(".env") == "typed\n"
    client.post(f"{route}/archive?confirm={client.post(f'{route}/archive').data['confirm']}")
    release_worktrees()
    assert not checkout.folder.exists()


def test_lines_that_a_filter_keeps_from_git_are_asked_about(board, task, repository):
    repository.git("config", "filter.strip.clean", "sed /^out/d")
    repository.commit("Notebooks", {".gitattributes": "*.nb filter=strip\n", "a.nb": "in\n", "b.nb": "in\n"})
    as_agent(task, "echo out >> a.nb; touch b.nb; git add .")
    assert (losses("files"), losses("ignored")) == ([], ["a.nb"])


ASIDE = """echo 1 > app.py; git stash push -qm First; echo 2 > new; git stash push -qum Second
    git switch -qc idea; git commit -q --allow-empty -m Idea; git switch -q -"""


def test_stashes_and_side_branches_are_asked_about_or_outlive_the_task(board, task, repository):
    as_agent(task, ASIDE)
    folder = board.checkout(task).folder
    assert find_work(Worktree.objects.all()) == []
    if Worktree.objects.get().sandboxed:
        for _with_and_without_its_folder in range(2):
            assert sorted(commit.split()[-1] for commit in losses("commits")) == ["First", "Idea", "Second"]
            shutil.rmtree(folder, ignore_errors=True)
    else:
        archive_task(task.pk)
        release_worktrees()
        assert (folder.exists(), repository.branches()) == (False, ["idea", "main"])
        assert len(repository.git("stash", "list").split("\n")) == 2


def test_a_backup_holds_a_sandboxs_stashes_and_side_branches(confined, repository, settings, tmp_path):
    settings.HOME = tmp_path / "data"
    (settings.HOME / FOLDER).mkdir(parents=True)
    as_agent(task := confined.task(), ASIDE)
    worktree = Worktree.objects.get()
    with writing_to(worktree.repository_path) as git:
        save_work(git, exchange_and_open_git(worktree), worktree, settings.HOME / FOLDER / bundle_name(worktree))
    shutil.rmtree(settings.WORKTREES)
    repository.git("gc", "--prune=now")
    assert losses("files") == [str(settings.HOME / FOLDER / bundle_name(worktree))]
    prepare_folder(task.pk)
    tips = repository.git("branch", "--list", f"{worktree.branch}-*", "--format=%(subject)").split("\n")
    assert sorted(tip.split()[-1] for tip in tips) == ["First", "Idea", "Second"]


def test_undone_work_is_asked_about_until_it_is_brought_back(board, task, api):
    as_agent(task, "echo work > app.py; echo more > new")
    discarded = discard_file(task, "app.py").checkpoint
    assert losses("undone") == ["app.py"]
    restore_checkpoint(task, str(discarded.pk))
    assert losses("undone") == []

    discard_file(task, "new")
    merge_task(task, board.user)
    assert find_work(Worktree.objects.all()) == []
    client, route = api(board.user), f"/api/tasks/{task.pk}/archive"
    refusal = client.post(route).data
    assert refusal["work"][0]["undone"] == ["new"]
    client.post(f"{route}?confirm={refusal['confirm']}")
    release_worktrees()
    assert Worktree.objects.get().is_on_disk
