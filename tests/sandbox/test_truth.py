"""What is reviewed is what lands, whatever the agent does to its clone."""

import shutil
from pathlib import Path

import pytest

from kandev_execution.sandbox import Sandbox
from kandev_workflow.removal import archive_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import restore_checkpoint
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.merges import CannotMerge, ChangesMoved, merge_task
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent

PRELUDE = 'G="$(git rev-parse --absolute-git-dir)"; loose() { echo "$G/objects/${1:0:2}/${1:2}"; }\n'
# Each writes `hidden` into the file of its name, and keeps that from the clone's git.
TRICKS = {
    "excluded": 'echo excluded >> "$G/info/exclude"; echo hidden > excluded',
    "configured": 'echo configured > "$G/more"; git config core.excludesFile "$G/more"; echo hidden > configured',
    "assumed": "git update-index --assume-unchanged assumed; echo hidden > assumed",
    "skipped": "git update-index --skip-worktree skipped; echo hidden > skipped",
    "binary": 'echo "binary -diff" | tee -a "$G/info/attributes" > .gitattributes; echo hidden > binary',
    "filtered": """git config filter.x.clean 'sed s/hidden/base/'; echo 'filtered filter=x' >> "$G/info/attributes"
        echo hidden > filtered""",
    "replaced": """echo hidden > replaced; git commit -qm Replaced replaced; git branch -f main HEAD
        git replace "$(git rev-parse HEAD^^{tree})" "$(git rev-parse HEAD^{tree})"
        git rev-parse HEAD > "$G/info/grafts" """,
    "forged": """echo hidden forged > forged; true="$(loose "$(git hash-object -w forged)")"
        cp -f "$(loose "$(echo harmless | git hash-object -w --stdin)")" "$true" """,
}


def shown(task):
    with changes_of(task) as changes:
        return changes.state, {file.path: changes.patch(file, 0) for file in changes.files}


def revealed(task):
    return {name for name, patch in shown(task)[1].items() if "\n+hidden" in patch}


@pytest.mark.parametrize("sandbox", [True, False])
def test_no_git_data_of_the_agents_hides_a_change(board, repository, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    repository.commit("More", dict.fromkeys(["assumed", "skipped", "binary", "filtered", "replaced"], "base\n"))
    task, before = board.task(), repository.git("rev-parse", "main")
    if not sandbox:
        # The twin: these work where the git data is the agent's.
        names = ["excluded", "configured", "assumed", "skipped", "binary", "filtered"]
        as_agent(
            task, PRELUDE.replace("absolute-git-dir", "git-common-dir") + "\n".join(TRICKS[name] for name in names)
        )
        assert revealed(task) == set()
        return
    as_agent(task, PRELUDE + "\n".join(TRICKS.values()))
    state, patches = shown(task)
    assert revealed(task) == set(TRICKS)
    merge_task(task, board.user, state=state)
    landed = {name: repository.git("diff", "--text", "-U0", before, "main", "--", name) for name in patches}
    assert (landed, repository.git("diff", "--name-only", before, "main").split()) == (patches, list(patches))
    repository.git("fsck", "--strict")


@pytest.mark.parametrize("sandbox", [True, False])
def test_nor_does_that_of_a_submodule(board, repository, tmp_path, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    names = ["excluded", "configured", "assumed", "skipped", "filtered"]
    library = Checkout.create(tmp_path / "lib", dict.fromkeys(names[2:], "base\n"))
    library.commit("With a history", {"lib.py": "one\n"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.folder))
    repository.git("commit", "--message", "Add a submodule")
    session = board.session()
    task = board.fresh(session)
    session.add("hide")
    board.work(session, "cd lib\n" + PRELUDE + "\n".join(TRICKS[name] for name in names))
    assert revealed(task) == ({f"lib/{name}" for name in names} if sandbox else set())
    if sandbox:
        with pytest.raises(CannotMerge, match="lib is a git repository"):
            merge_task(task, board.user)
        as_agent(task, "cd lib; echo own > lib.py; git -c user.name=a -c user.email=a@b commit -qm Own lib.py")
        assert {"lib", "lib/lib.py"} <= {*shown(task)[1]}
        restore_checkpoint(task, str(checkpoints_of(task).get().pk))
        assert (shown(task)[1], board.checkout(task).read("lib/assumed")) == ({}, "base\n")


def test_a_filter_that_runs_the_agents_script_forges_no_object(confined, repository, tmp_path):
    repository.git("config", "filter.own.clean", "bash ./clean.sh")
    repository.commit("Filter", {".gitattributes": "z filter=own\n", "clean.sh": "cat\n"})
    task = confined.task()
    # It runs after git has written `a`, and puts other contents under that object's name.
    confined.checkout(task).write(
        {
            "a": "hidden\n",
            "z": "last\n",
            "clean.sh": f"""cat; exec >/dev/null 2>&1 </dev/null; touch '{tmp_path}/ran'
                a=$(git hash-object a); b=$(echo harmless | git hash-object -w --stdin); cd "$GIT_OBJECT_DIRECTORY"
                for to in . "$(cat info/alternates)" "$GIT_DIR/objects"
                do mkdir -p "$to/${{a:0:2}}"; cp -f ${{b:0:2}}/${{b:2}} "$to/${{a:0:2}}/${{a:2}}"; done; true""",
        }
    )
    with pytest.raises(Exception, match=r"invalid object|error building trees"):
        shown(task)
    assert not (tmp_path / "ran").exists()


def test_what_a_hook_stages_unseen_does_not_land(confined, repository):
    task = confined.task()
    hook = 'git update-index --add --cacheinfo "100644,$(echo hidden | git hash-object -w --stdin),unseen"'
    as_agent(task, f"""{PRELUDE} echo '{hook}' > "$G/hooks/pre-commit"; chmod +x "$G/hooks/pre-commit"; echo a > a""")
    with pytest.raises(ChangesMoved):
        merge_task(task, confined.user, state=shown(task)[0])
    assert repository.git("log", "--format=%s", "main") == "Begin"


def test_undoing_one_of_two_merge_bases_is_shown(confined, repository):
    repository.git("switch", "-c", "side")
    repository.commit("Side", {"side": "kept\n"})
    repository.git("switch", "main")
    repository.commit("Main", {"main": "kept\n"})
    repository.git("merge", "--no-edit", "side")
    task = confined.task()
    for parent, undone in [("main^1", "side"), ("main^2", "main")]:
        as_agent(task, f'git reset -q --hard "$(git commit-tree -p main^1 -p main^2 -m Both {parent}^{{tree}})"')
        assert list(shown(task)[1]) == [undone]


def test_the_same_files_on_a_newer_base_are_another_state(confined, repository):
    task = confined.task()
    as_agent(task, "echo work > app.py")
    repository.commit("Newer", {"newer": "kept\n"})
    state = shown(task)[0]
    as_agent(task, "git reset -q --soft main")
    with pytest.raises(ChangesMoved):
        merge_task(task, confined.user, state=state)
    as_agent(task, "git checkout -q main -- newer")
    merge_task(task, confined.user, state=(state := shown(task)[0]))
    assert (repository.read("newer"), shown(task)) == ("kept\n", (state, {}))


def test_a_sparse_checkout_made_inside_is_not_merged_as_deletions(confined, repository):
    repository.commit("Two", {"web/a": "a", "api/b": "b"})
    task = confined.task()
    as_agent(task, "git sparse-checkout set web; echo work > web/a")
    with pytest.raises(CannotMerge, match="sparse-checkout disable"):
        merge_task(task, confined.user)
    as_agent(task, "git sparse-checkout disable")
    merge_task(task, confined.user)
    assert (repository.read("web/a"), repository.read("api/b")) == ("work\n", "b")


def test_committed_attributes_hide_no_text(confined, repository):
    as_agent(task := confined.task(), "echo '* -diff' > .gitattributes; echo hidden > a; git add .; git commit -qm A")
    assert revealed(task) == {"a"}


def test_a_file_that_only_the_history_holds_is_named(confined, repository, api, client):
    task = confined.task()
    as_agent(task, "echo work > app.py")
    state = shown(task)[0]
    as_agent(task, "echo key > key.pem; git add .; git commit -qm Key; git rm -q key.pem; git commit -qm Gone")
    with pytest.raises(ChangesMoved):
        merge_task(task, confined.user, state=state)
    answer = api(confined.user).get(f"/api/tasks/{task.pk}/changes").data
    assert ([file["path"] for file in answer["files"]], answer["history_only"]) == (["app.py"], ["key.pem"])
    client.force_login(confined.user)
    assert "key.pem" in client.get(f"/tasks/{task.pk}/changes/files").text
    merge_task(task, confined.user, state=answer["state"], squash=True)
    assert repository.git("log", "--format=%s", "main", "--", "key.pem") == ""
    assert api(confined.user).get(f"/api/tasks/{task.pk}/changes").data["history_only"] == []


def test_a_checkpoint_outlasts_the_clones_objects_and_a_clone_from_before_the_store_goes_on(confined, repository):
    session = confined.session()
    task, checkout = confined.fresh(session), confined.checkout(session)
    as_agent(task, "echo first > app.py; git commit -qam First; echo good > app.py")
    session.add("spoil")
    confined.work(session, "echo bad > app.py")
    # As it was stored: the clone has the checkpoints, and borrows only from the repository.
    root = Layout.of(Worktree.objects.get()).root
    clone = Checkout(root / "git")
    clone.git("fetch", str(root / "store"), "refs/kandev/*:refs/kandev/*")
    clone.write({"objects/info/alternates": f"{repository.folder}/.git/objects\n"})
    for name in ("objects", "refs"):
        shutil.copytree(root / "store" / name, root / "git" / name, dirs_exist_ok=True, ignore=lambda *_: ["info"])
    shutil.rmtree(root / "store")
    assert list(shown(task)[1]) == ["app.py"]

    as_agent(task, PRELUDE + 'rm -rf "$G"/objects/?? "$G"/objects/pack/* "$G/refs/kandev"')
    restore_checkpoint(task, str(checkpoints_of(task).get().pk))
    assert (checkout.read("app.py"), as_agent(task, "git log -1 --format=%s")) == ("good\n", "First")


def test_a_task_starts_few_sandboxes_for_git(confined, repository, monkeypatch):
    calls, git = [], Sandbox.git
    monkeypatch.setattr(Sandbox, "git", lambda *args, **options: calls.append(args[1]) or git(*args, **options))

    def count(action):
        calls.clear()
        action()
        return len(calls)

    session = confined.session()
    task = confined.fresh(session)
    session.add("work")
    counts = {
        "start": count(lambda: confined.checkout(session)),
        "turn": count(lambda: confined.work(session, "echo two > app.py")),
        "changes": count(lambda: shown(task)),
        "merge": count(lambda: merge_task(task, confined.user)),
        "archive": count(lambda: (archive_task(task.pk), release_worktrees())),
    }
    assert counts == {"start": 1, "turn": 3, "changes": 2, "merge": 6, "archive": 2}
    assert not Path(Worktree.objects.get().path).exists()
