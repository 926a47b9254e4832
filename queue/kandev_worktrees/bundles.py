"""A task's unmerged work as a git bundle, for backups.

The bundle has one commit, which holds the files as they were. Its first parent is the commit that was checked out.
A sandbox's side branches and stashes are further refs in it, and come back as branches. What git does not hold is in a
tar file beside it.
"""

from contextlib import suppress
from pathlib import Path

from django.conf import settings

from kandev_git.commands import Git, GitFailed
from kandev_git.folder_names import key_of
from kandev_git.tar_files import extract_tar
from kandev_worktrees import sentences
from kandev_worktrees.loose_files import save_loose_files
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.clones import side_refs
from kandev_worktrees.sandboxes.exchange import fetch_out
from kandev_worktrees.task_files import files_of, reader_of

# In an archive, and after a restore in the data folder.
FOLDER = "work"
SIDE, LOOSE = ".side/", ".tgz"


def bundle_name(worktree: Worktree) -> str:
    return f"{key_of(worktree.path)}.bundle"


def save_work(repository: Git, folder: Git, worktree: Worktree, target: Path) -> None:
    """Write the bundle, unless the base has all of the work. The task's files, index and branch stay as they are."""
    has_loose_files = False
    if worktree.is_on_disk:
        with files_of(worktree, keep=True, git=(git := reader_of(worktree))) as files:
            if files.problem:
                raise GitFailed(files.problem)
            head, tree = files.head, files.write_whole_tree()
            has_loose_files = save_loose_files(worktree, files, target.with_suffix(LOOSE))
    else:
        git, head = repository, repository.tip(worktree.branch)
        tree = head and git.tree_of(head)
    if not (parents := list(dict.fromkeys(filter(None, [head, git.tip(worktree.branch)])))):
        return
    shared = sorted({repository.tip(worktree.base_branch), repository.commit(worktree.start_commit)} - {""})
    is_committed = not has_loose_files and tree == git.tree_of(parents[0])
    side = dict(side_refs(folder, worktree)) if git is not repository and worktree.sandboxed else {}
    for tip in side.values():
        fetch_out(worktree, tip)
    if is_committed and not git.run("rev-list", "--max-count=1", *parents, *side.values(), "--not", *shared, "--"):
        return
    commit = git.write_scratch_commit(tree, *parents, message="Uncommitted files, from a backup\n")
    refs = {_ref(worktree): commit} | {f"{_ref(worktree)}{SIDE}{name}": tip for name, tip in side.items()}
    try:
        if git is not repository:
            fetch_out(worktree, commit)
        for ref, tip in refs.items():
            repository.run("update-ref", ref, tip)
        repository.run("bundle", "create", "--quiet", str(target), *refs, "--not", *shared)
    finally:
        repository.run("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs))


def restored_bundle(worktree: Worktree) -> Path | None:
    path: Path = settings.HOME / FOLDER / bundle_name(worktree)
    return path if path.exists() else None


def restore_saved_branch(repository: Git, worktree: Worktree) -> None:
    """Move the branch up to the backup's before the folder is made again, unless it has newer commits."""
    if not (bundle := restored_bundle(worktree)):
        return
    try:
        refs = [line.split(" ", 1) for line in repository.run("bundle", "unbundle", str(bundle)).split("\n")]
    except GitFailed as error:
        raise GitFailed(sentences.BACKUP_LACKS_COMMITS % {"file": bundle, "cause": error}) from None
    commit = next(tip for tip, ref in refs if SIDE not in ref)
    for tip, ref in refs:
        # Refused if the branch is there already.
        if SIDE in ref:
            repository.attempt("branch", "--no-track", "--", ref.partition(SIDE)[2], tip)
    head, tip = repository.commit(f"{commit}^"), repository.tip(worktree.branch)
    if not tip or (tip != head and repository.has(head, tip)):
        repository.run("branch", "--force", "--no-track", worktree.branch, head)
    repository.run("branch", "--force", "--no-track", _branch(worktree), commit)


def restore_saved_files(repository: Git, folder: Git, worktree: Worktree) -> list[str]:
    """Write the backup's uncommitted files into the new folder, and return notices for the task."""
    if not (bundle := restored_bundle(worktree)):
        return []
    commit, loose, notices = repository.tip(_branch(worktree)), bundle.with_suffix(LOOSE), []
    if commit and repository.commit(f"{commit}^") == folder.commit("HEAD") and not folder.uncommitted():
        folder.run("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
        folder.run("reset", "--quiet")
        repository.run("branch", "--delete", "--force", _branch(worktree))
        # On an error the file stays, and is named below.
        with suppress(OSError):
            extract_tar(worktree.path, loose)
            loose.unlink()
    elif commit:
        notices = [sentences.GONE_ON_SINCE_BACKUP % _branch(worktree)]
    else:
        return []
    if loose.exists():
        notices.append(sentences.BACKUP_FILES_LEFT % loose)
    bundle.unlink()
    return notices


def _ref(worktree: Worktree) -> str:
    return f"refs/kandev/backups/{key_of(worktree.path)}"


def _branch(worktree: Worktree) -> str:
    return f"{worktree.branch}-backup"
