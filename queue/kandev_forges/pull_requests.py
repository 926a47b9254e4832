"""Opening a task's pull requests, one for each changed repository, by claim, act, confirm."""

from contextlib import suppress
from dataclasses import dataclass

from django.utils import timezone

from kandev.core.accounts import User
from kandev.core.errors import Conflict, NotFound
from kandev.core.text import new_id
from kandev_forges import sentences
from kandev_forges.calls import ForgeRefused
from kandev_forges.clients import talking_to
from kandev_forges.connections import forge_of
from kandev_forges.descriptions import describe
from kandev_forges.forge_text import inert
from kandev_forges.links import write_links
from kandev_forges.models import Forge, PullRequest
from kandev_forges.pull_request_sync import CLAIM_LASTS, adopt, find_pull, fork_for, sync_pull_request
from kandev_forges.pushes import Pushed, push_worktrees, record_pushes, worktrees_to_push
from kandev_forges.repository_forges import address_for
from kandev_forges.secret_masking import without_secrets
from kandev_sessions.locks import locked
from kandev_tasks.models import Task
from kandev_worktrees.lookups import require_worktrees
from kandev_worktrees.merge_checks import naming_repository
from kandev_worktrees.models import Worktree


class OnItsWay(Conflict):
    """Another call is opening it, or was when its server stopped."""


@dataclass(frozen=True)
class Request:
    title: str
    body: str
    # A person is waiting for the answer.
    pressed: bool


def open_pull_request(
    task: Task, by: User | None, title: str = "", body: str = "", state: str = ""
) -> list[PullRequest]:
    """Push, and open one wherever the task has none open. With no `body`, Kandev writes the descriptions."""
    forge, pressed = forge_of(task.workspace_id), by is not None
    require_worktrees(task)
    # The last ones may have been merged meanwhile, and the next must hold only what is new.
    for row in PullRequest.objects.unfinished().filter(task=task).exclude(number=None):
        sync_pull_request(row, pressed=pressed)
    worktrees = worktrees_to_push(task, for_request=True)
    # Before anything is pushed, since one may not be on the forge.
    addresses = {worktree: address_for(forge, worktree) for worktree in worktrees}
    pushes = push_worktrees(task, worktrees, by, title, state, for_request=True)
    title = without_secrets(title.strip()) or inert(without_secrets(task.title))
    has_one = {row.prefix for row in PullRequest.objects.filter(task=task) if row.is_open}
    for worktree in (opened := [each for each in worktrees if each.prefix not in has_one]):
        with naming_repository(worktree):
            _open(task, worktree, forge, addresses[worktree], Request(title, body, pressed), pushes)
    rows = list(PullRequest.objects.filter(task=task, prefix__in=[worktree.prefix for worktree in worktrees]))
    for row in rows if opened and worktrees[0].prefix else ():
        # The next reading tries again.
        with suppress(Conflict), talking_to(forge.at(row.address), pressed=pressed) as client:
            if row.number:
                write_links(client, row, client.read(row.number))
    return rows


def _open(task: Task, worktree: Worktree, forge: Forge, address: str, request: Request, pushes: list[Pushed]) -> None:
    row, branch = PullRequest.objects.filter(task=task, prefix=worktree.prefix).first(), worktree.remote_branch
    fork = fork_for(forge.at(address), worktree)
    with talking_to(forge.at(address), pressed=request.pressed) as client:
        # It may have been opened by a call whose answer was lost, or by hand.
        if (found := find_pull(client, branch, fork, row)) is None:
            text = without_secrets(request.body).strip() or describe(forge, task, worktree)
            row = _claim(task, row, worktree.prefix, address)
            try:
                found = client.open(branch, worktree.base_branch, request.title, f"{text}\n\n{row.marker}", fork)
            except ForgeRefused:
                PullRequest.objects.filter(pk=row.pk, token=row.token, number=None).delete()
                raise
    with locked(tasks=[task.pk]) as locks:
        if not locks.tasks:
            raise NotFound
        adopt(task, found, worktree.prefix, address)
        record_pushes(task, pushes)


def _claim(task: Task, seen: PullRequest | None, prefix: str, address: str) -> PullRequest:
    own = PullRequest.objects.filter(task=task, prefix=prefix)
    with locked(tasks=[task.pk]) as locks:
        row = own.first()
        if not locks.tasks:
            raise NotFound
        is_claimed = row and row.number is None and row.claimed_at > timezone.now() - CLAIM_LASTS
        # Another call may have opened one since this one looked.
        if is_claimed or (row and (row.token, row.number)) != (seen and (seen.token, seen.number)):
            raise OnItsWay(sentences.ON_ITS_WAY)
        own.delete()
        token = row.token if row and row.number is None else new_id()
        return PullRequest.objects.create(task=task, prefix=prefix, address=address, token=token)
