"""The repositories in a workspace's folder, and what an admin has chosen for each."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git
from kandev_git.discovery import find_repositories
from kandev_tasks.models import Workspace
from kandev_tasks.workspaces import locked_workspace
from kandev_worktrees.models import Repository

# The forges' app adds one, which gives a repository's `kind` of forge and its `url` there.
forge_finders: list[Callable[[Repository], dict[str, str] | None]] = []


def repositories_of(workspace: Workspace) -> dict[str, Repository]:
    """Map the prefix of each one's paths to its row, which is unsaved until a task or an admin needs it."""
    paths = {prefix: str(Path(workspace.path, prefix)) for prefix in find_repositories(workspace.path)}
    stored = {row.path: row for row in workspace.repositories.all()} if paths else {}
    return {prefix: stored.get(path) or Repository(workspace=workspace, path=path) for prefix, path in paths.items()}


def several_in(workspace: Workspace) -> dict[str, Repository]:
    """Map the name of each, such as `api`, to its row. A folder that is itself a repository has none to choose from."""
    return {prefix.removesuffix("/"): row for prefix, row in repositories_of(workspace).items() if prefix}


def forge_of_repository(repository: Repository) -> dict[str, str] | None:
    return next(filter(None, (find(repository) for find in forge_finders)), None)


def included_in(workspace: Workspace) -> dict[str, Repository]:
    return {prefix: row for prefix, row in repositories_of(workspace).items() if row.is_included or not prefix}


def repositories_for_tasks(workspace: Workspace) -> dict[str, Repository]:
    """Choose those of which a task that started now would get a worktree."""
    found = included_in(workspace) if workspace.use_worktrees else {}
    return {prefix: row for prefix, row in found.items() if Git(row.path, DIRECT).commit("HEAD")}


def restricts_tasks(workspace: Workspace) -> bool:
    """Say whether a repository is left out or read-only, which a task in the workspace's own folder would ignore."""
    rows = several_in(workspace).values() if workspace.use_worktrees else ()
    return not all(row.is_included and row.is_writable for row in rows)


def save_choices(workspace: Workspace, choices: Iterable[Mapping[str, Any]]) -> None:
    """Change these repositories, each named by its `path` in the folder. The others stay as they are."""
    found = several_in(workspace)
    with locked_workspace(workspace.pk):
        for choice in choices:
            if (row := found.get(choice["path"].rstrip("/"))) is None:
                raise Invalid(_("The workspace's folder has no repository at %s.") % choice["path"])
            fields = {name: value for name, value in choice.items() if name != "path"}
            row = Repository.objects.update_or_create(workspace=workspace, path=row.path, defaults=fields)[0]
            if fields.get("forge_url") and not forge_of_repository(row):
                raise Invalid(_("The address of %s must be a repository's on the workspace's forge.") % choice["path"])
        # Its tasks would work in the user's own checkouts.
        if found and not included_in(workspace):
            raise Invalid(_("Keep at least one repository in the workspace's tasks."))
