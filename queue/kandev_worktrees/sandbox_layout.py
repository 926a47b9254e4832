"""What a task's sandbox keeps beside its folder, and the executor that follows from it."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.conf import settings

from kandev.core.files import write_whole
from kandev.core.prepared import Prepared
from kandev_execution.executors import DIRECT, Executor
from kandev_execution.sandbox import Sandbox
from kandev_execution.shares import Share
from kandev_git.folder_names import key_of, task_folder_in
from kandev_git.safe_paths import open_folder
from kandev_network.task_hosts import TaskGate
from kandev_tasks.models import Workspace
from kandev_worktrees.sandbox_policy import SandboxPolicy

if TYPE_CHECKING:
    from kandev_worktrees.models import Worktree

FOLDER = ".sandboxes"


@dataclass(frozen=True)
class Layout:
    """The agent can write in `home` and `clone`, so nothing in them is trusted. It can only read the rest."""

    root: Path

    @classmethod
    def of(cls, worktree: "Worktree") -> "Layout":
        return cls(settings.WORKTREES / FOLDER / (key_of(worktree.path) or f"in-place-{worktree.pk}"))

    @property
    def shared(self) -> "Layout":
        """Return that of the task's whole folder, which has the home and the set-up's notes."""
        return Layout(self.root.with_name(task_folder_in(self.root.name)))

    @property
    def home(self) -> Path:
        return self.shared.root / "home"

    @property
    def clone(self) -> Path:
        return self.root / "git"

    @property
    def pointer(self) -> Path:
        """Name the file that is mounted as the task's .git inside."""
        return self.root / "pointer"

    @property
    def git_settings(self) -> Path:
        return self.root / "settings"

    @property
    def has_clone(self) -> bool:
        return self.pointer.exists()

    def list_caches(self) -> list[str]:
        """List the places in the home's .cache, unless the agent has made that a link."""
        with suppress(OSError), open_folder(self.home, ".cache") as folder:
            return [f".cache/{name}" for name in os.listdir(folder)]  # noqa: PTH208
        return []

    def pin(self, name: str) -> str:
        """Name a ref in the repository that keeps `git gc` from deleting what the clone borrows."""
        return f"refs/kandev/sandboxes/{self.root.name}/{name}"

    def read_note(self, name: str) -> Any:
        """Read a JSON file that only Kandev writes, or return None."""
        path = self.root / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def write_note(self, name: str, value: Any) -> None:
        write_whole(self.root / f"{name}.json", json.dumps(value))


def package_caches() -> Path:
    folder: Path = settings.WORKTREES / ".packages"
    return folder


# One start builds a dozen sandboxes.
_workspace_of = Prepared(lambda task_id: Workspace.objects.filter(tasks=task_id))
_workspace_paths = Prepared(lambda: Workspace.objects.values_list("path"))


def sandbox_of(worktree: "Worktree") -> Sandbox:
    layout = Layout.of(worktree)
    # None once the task is deleted, when only git runs here.
    workspace = _workspace_of.first(worktree.task_id) if worktree.task_id else None
    policy = SandboxPolicy.when_on(workspace) if workspace else SandboxPolicy(is_on=True)
    hidden = tuple(Path(path) for (path,) in _workspace_paths())
    gate = None if policy.network == Workspace.Network.HOST else TaskGate(task_id=worktree.task_id or "")
    sandbox = partial(Sandbox, home=layout.home, git_settings=layout.git_settings, gate=gate, limits=policy.limits)
    if not worktree.path and workspace:
        folder = Path(workspace.path)
        shares = (*policy.shares, *_read_shares(layout), Share(folder, writable=True), Share(folder / ".git"))
        return sandbox(folder, shares=shares, hidden=hidden, workspace=folder)
    return sandbox(
        Path(worktree.path),
        shares=(*policy.shares, *_read_shares(layout), *_git_shares(layout)),
        hidden=(*hidden, Path(worktree.source)),
        stand_ins=(_stand_in(worktree),),
        workspace=Path(worktree.source),
        packages=package_caches() / workspace.pk if workspace else None,
    )


def folder_executor(worktrees: Sequence["Worktree"], *, for_setup: bool = False) -> Executor:
    """Return what runs programs in a task's whole folder. All its worktrees must be on disk.

    The mount of each one's .git keeps its folder from being renamed, and so from being replaced by a link.
    """
    first = worktrees[0]
    if not any(each.sandboxed for each in worktrees):
        return DIRECT
    sandbox = sandbox_of(first)
    if not first.prefix:
        return sandbox
    # An editor that is opened at the top would obey a repository that the agent made there.
    shares = [Share(Path(first.top, ".git"))]
    for each in worktrees:
        layout = Layout.of(each)
        shares += [*_read_shares(layout), *_git_shares(layout)]
        if not (each.is_writable or for_setup):
            shares += [Share(Path(each.path)), *(Share(share.path) for share in _git_shares(layout))]
    return replace(sandbox, folder=Path(first.top), stand_ins=tuple(map(_stand_in, worktrees))).sharing(*shares)


def _read_shares(layout: Layout) -> list[Share]:
    return [Share(layout.root), *(Share(Path(path)) for path in layout.read_note("borrowed") or [])]


def _git_shares(layout: Layout) -> list[Share]:
    """Share its clone, and the submodules of a task that began outside the sandbox."""
    return [
        Share(Path(path), writable=True, private=True) for path in [layout.clone, *(layout.read_note("adopted") or [])]
    ]


def _stand_in(worktree: "Worktree") -> tuple[Path, Path]:
    return Path(worktree.path, ".git"), Layout.of(worktree).pointer
