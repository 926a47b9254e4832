"""Saving a person's edit of one file."""

import codecs
import os
import stat
from contextlib import suppress

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.errors import Conflict, TooLarge
from kandev.core.text import new_id
from kandev_execution.mounts import Access
from kandev_files.contents import File, read_file, read_in
from kandev_files.line_endings import with_endings_of
from kandev_files.roots import NotPrepared, Root, root_of
from kandev_git.diffs import MAX_BYTES
from kandev_tasks.models import Task
from kandev_worktrees.diff_status import diff_status_of, measure_and_save_diff
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sentences import FILES_LOCKED


class FileChanged(Conflict):
    code = "file_changed"
    message = gettext_lazy("This file has changed since you opened it, so your edit was not saved.")


class CannotEdit(Conflict):
    code = "cannot_edit"


def why_read_only(task: Task, root: Root, file: File) -> str:
    """Return why it cannot be edited, or ""."""
    if root.worktree is None:
        return str(NotPrepared.message)
    if task.archived_at:
        return _("The task is archived, so its files cannot be edited.")
    if root.access(file.location) != Access.WRITE or not file.status.st_mode & stat.S_IWUSR:
        return _("This file is read-only.")
    if file.text.encode() != file.content.removeprefix(codecs.BOM_UTF8):
        return _("This file is not in UTF-8, and an edit here would damage it.")
    return ""


def save_file(task: Task, name: str, text: str, version: str) -> File:
    """Save the text if the file still has this `version`. An agent may be working meanwhile."""
    _require_unlocked(task)
    worktree = root_of(task).worktree
    # Merges, restores and other edits hold this lock while they change the folder.
    with writing_to(worktree.repository_path if worktree and worktree.path else task.workspace.path):
        # After a kill, the task's files stay locked until the sweep has rolled the work back.
        _require_unlocked(task)
        root = root_of(task)
        file = read_file(root, name)
        if reason := why_read_only(task, root, file):
            raise CannotEdit(reason)
        mark = codecs.BOM_UTF8 if file.content.startswith(codecs.BOM_UTF8) else b""
        content = mark + with_endings_of(file.text, text).encode()
        # As when a save is repeated because its answer was lost.
        if content == file.content:
            return file
        if version != file.version:
            raise FileChanged
        if len(content) > MAX_BYTES:
            raise TooLarge(_("A file that is edited here may be at most %d MiB.") % (MAX_BYTES // 2**20))
        if root.worktree and root.worktree.on_base_files:
            root.worktree.write(on_base_files=False)
        _replace(root, file, content)
    _refresh_card(task)
    return File(file.location, content, file.status)


def _require_unlocked(task: Task) -> None:
    if Task.objects.filter(pk=task.pk).exclude(files_locked_for="").exists():
        raise CannotEdit(FILES_LOCKED)


def _replace(root: Root, file: File, content: bytes) -> None:
    """Replace it atomically, so that a full disk or a kill leaves the old file whole."""
    draft = f".kandev-{new_id()}"
    with root.opened(file.location.parent) as folder:
        handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with os.fdopen(handle, "wb") as written:
                written.write(content)
                written.flush()
                with suppress(PermissionError):
                    os.fchown(handle, file.status.st_uid, file.status.st_gid)
                os.fchmod(handle, file.status.st_mode & 0o777)
                os.fsync(handle)
            # An agent takes no lock, and may have written while the disk was busy.
            if read_in(folder, file.location).content != file.content:
                raise FileChanged
            os.replace(draft, file.location.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _refresh_card(task: Task) -> None:
    """Refresh the diff status, or the card would go on saying that these files passed their test."""
    if diff_status_of(task).state:
        with suppress(Conflict):
            measure_and_save_diff(task)
