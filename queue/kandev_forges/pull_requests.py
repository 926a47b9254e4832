"""Opening a task's pull request, by claim, act, confirm."""

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, NotFound
from kandev.core.text import new_id
from kandev_forges import sentences
from kandev_forges.calls import ForgeRefused
from kandev_forges.clients import talking_to
from kandev_forges.connections import forge_of
from kandev_forges.descriptions import describe
from kandev_forges.following import CLAIM_LASTS, adopt, find_pull, fork_for, read_pull_request
from kandev_forges.forge_text import inert
from kandev_forges.held_secrets import without_secrets
from kandev_forges.models import PullRequest
from kandev_forges.pushes import push_task, record_push
from kandev_sessions.locks import locked
from kandev_tasks.models import Task
from kandev_worktrees.lookups import worktree_of


class OnItsWay(Conflict):
    """Another call is opening it, or was when its server stopped."""


def open_pull_request(task: Task, by: User | None, title: str = "", body: str = "", state: str = "") -> PullRequest:
    """Push, and open one unless the task has one open. With no `body`, Kandev writes the description."""
    forge, worktree, pressed = forge_of(task.workspace_id), worktree_of(task), by is not None
    # The last one may have been merged meanwhile, and the next must hold only what is new.
    if row := PullRequest.objects.unfinished().filter(task=task).exclude(number=None).first():
        read_pull_request(row, pressed=pressed)
        if PullRequest.objects.filter(task=task, ended_early=True, has_landed=False).exists():
            raise Conflict(sentences.NOTHING_NEW)
    pushed = push_task(task, by, title, state, for_request=True)
    row = PullRequest.objects.filter(task=task).first()
    if row and row.is_open:
        return row
    fork = fork_for(forge, worktree)
    with talking_to(forge, pressed=pressed) as client:
        # It may have been opened by a call whose answer was lost, or by hand.
        if (found := find_pull(client, pushed.branch, fork, row)) is None:
            title = without_secrets(title.strip()) or inert(without_secrets(task.title))
            text = without_secrets(body).strip() or describe(forge, task, worktree)
            row = _claim(task, row)
            try:
                found = client.open(pushed.branch, worktree.base_branch, title, f"{text}\n\n{row.marker}", fork)
            except ForgeRefused:
                PullRequest.objects.filter(pk=row.pk, token=row.token, number=None).delete()
                raise
    with locked(tasks=[task.pk]) as locks:
        if not locks.tasks:
            raise NotFound
        adopt(task, found)
        record_push(task, pushed)
        return PullRequest.objects.get(task=task)


def _claim(task: Task, seen: PullRequest | None) -> PullRequest:
    with locked(tasks=[task.pk]) as locks:
        row = PullRequest.objects.filter(task=task).first()
        if not locks.tasks:
            raise NotFound
        is_claimed = row and row.number is None and row.claimed_at > timezone.now() - CLAIM_LASTS
        # Another call may have opened one since this one looked.
        if is_claimed or (row and (row.token, row.number)) != (seen and (seen.token, seen.number)):
            raise OnItsWay(_("The pull request may be on its way. Try again in a minute."))
        PullRequest.objects.filter(task=task).delete()
        return PullRequest.objects.create(task=task, token=row.token if row and row.number is None else new_id())
