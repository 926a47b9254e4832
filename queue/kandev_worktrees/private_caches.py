"""Frees what a sandboxed task has downloaded into its home, once the task is merged or archived."""

import os
from contextlib import suppress

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from kandev.core.rounds import failing_alone
from kandev.core.scratch import remove_folder
from kandev.core.text import new_id
from kandev_execution.limit_watch import is_in_use
from kandev_execution.package_cache import DOWNLOADS, claim_of, delete_old_generations
from kandev_git.safe_paths import open_parent
from kandev_queue.models import Turn
from kandev_tasks.models import Workspace
from kandev_worktrees.lock_paths import lock_on
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.sandbox_layout import FOLDER, Layout, package_caches
from kandev_worktrees.setup import SANDBOX, SETUP_CACHES

# A folder beside the home, where the agent cannot write.
FREED = "freed"


def free_private_caches() -> None:
    for worktree in {each.top: each for each in _due()}.values():
        layout, own = Layout.of(worktree).shared, _due().filter(task=worktree.task_id)
        # A prompt that comes now waits for this lock before its agent starts.
        with failing_alone("caches"), lock_on(worktree.top, SANDBOX):
            if not is_in_use(layout.home) and own.update(caches_freed_at=timezone.now()):
                _move_out(layout)
        remove_folder(layout.root / FREED)


def delete_unused_package_caches() -> None:
    for cache in list(package_caches().glob("*")):
        if not Workspace.objects.filter(pk=cache.name).exists():
            remove_folder(cache)
        delete_old_generations(cache, (Layout(root).home for root in (settings.WORKTREES / FOLDER).glob("*")))


def _due() -> QuerySet[Worktree]:
    merges = Merge.objects.filter(task=OuterRef("task"), merged_at__isnull=False)
    finished = Exists(merges) | Q(task__archived_at__isnull=False)
    freed = OuterRef("caches_freed_at")
    again = Exists(merges.filter(merged_at__gt=freed)) | Q(task__archived_at__gt=F("caches_freed_at"))
    running = Exists(Turn.objects.open_for(OuterRef("task")))
    ready = Worktree.objects.filter(~running, sandboxed=True, stage=Worktree.Stage.READY)
    return ready.filter(again | Q(finished, caches_freed_at=None))


def _move_out(layout: Layout) -> None:
    """Move them out of the home without following a link, since the agent may have made one."""
    # What the set-up command put in .cache may be needed to go on, as Poetry's environments and browsers are.
    # With no note of that, all of it may be.
    needed = layout.read_note(SETUP_CACHES)
    places = {*DOWNLOADS, *(place for place in layout.list_caches() if needed is not None and place not in needed)}
    with suppress(OSError):
        (layout.root / FREED).mkdir(exist_ok=True)
    for place in places:
        with suppress(OSError), open_parent(layout.home, place) as (folder, name):
            os.rename(name, layout.root / FREED / new_id(), src_dir_fd=folder)
    # A tool downloads again what the links that are left may lose.
    claim_of(layout.home).unlink(missing_ok=True)
