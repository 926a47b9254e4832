"""Makes a task of each issue that a trusted person has labelled, and holds it if they take that back.

The forge is read with no lock held. An issue's row is then written under the workspace's lock, together with its
task, so that neither a kill nor a second runner makes another.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from django.utils.translation import gettext as _

from kandev.core.rounds import failing_alone
from kandev.core.stored_text import joined, to_columns
from kandev.core.wakeups import announce
from kandev_forges import answer_cache
from kandev_forges.addresses import Item, address_of
from kandev_forges.calls import ForgeDenied, ForgeRefused, ForgeUnreachable
from kandev_forges.clients import talking_to
from kandev_forges.clients.interface import Client, Issue, Labelling
from kandev_forges.models import Forge, PullRequest, WatchedIssue
from kandev_forges.task_sources import source_of_issue
from kandev_forges.trust import is_trusted
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_workflow.removal import delete_task, locked_attempts
from kandev_workflow.sources import Source, open_task_for, set_issue_hold
from kandev_workflow.task_start import starting_step
from kandev_workflow.tasks import create_task

IssueHold, Trouble = Task.IssueHold, Forge.WatchTrouble
Look = Callable[[Forge, Client], None]

SETTLING_SECONDS = 10
# How long a round goes on after an issue has failed, since the pull requests wait for it.
FAILING_SECONDS = 10


class TrustUnknown(Exception):
    """The forge does not say whether the person who gave the label, whose login is the text, may write."""


def watch_issues(forge: Forge) -> None:
    # One issue that gets no answer says nothing of the forge's pull requests.
    forge.backs_off_if_away = False
    try:
        with talking_to(forge) as client:
            listed = {_address(forge, issue.number): issue for issue in client.issues(forge.watch_label)}
    except ForgeDenied:
        _save_trouble(forge, Trouble.DENIED, "")
    except (ForgeRefused, ForgeUnreachable) as error:
        _save_trouble(forge, Trouble.UNREAD, str(error))
    else:
        _save_trouble(forge, *_take_looks(forge, _due_looks(forge, listed)))


def _due_looks(forge: Forge, listed: dict[str, Issue]) -> dict[str, Look]:
    rows, looks = {row.address: row for row in WatchedIssue.objects.filter(workspace=forge.pk)}, dict[str, Look]()
    for address, issue in reversed(listed.items()):
        row = rows.get(address)
        if not (row and (row.label, row.seen, row.is_listed) == (forge.watch_label, _seen(forge, issue), True)):
            looks[address] = partial(_update_listed, issue=issue, row=row)
    for address, row in rows.items():
        is_ours = row.label == forge.watch_label and address == _address(forge, row.number)
        if is_ours and row.is_listed and address not in listed:
            looks[address] = partial(_update_unlisted, row=row)
    return looks


def _take_looks(forge: Forge, looks: dict[str, Look]) -> tuple[str, str]:
    """Look at each issue, those that failed lately last. Return a trouble and its detail, which may be blank."""
    trouble, deadline = ("", ""), math.inf
    for address in sorted(looks, key=lambda each: float(answer_cache.kept(f"failed {each}", math.inf) or 0)):
        began = time.monotonic()
        if forge.is_backing_off or began > deadline:
            break
        with failing_alone("issue"):
            try:
                with talking_to(forge) as client:
                    looks[address](forge, client)
            except TrustUnknown as unknown:
                trouble = Trouble.TRUST, str(unknown)
            except (ForgeRefused, ForgeUnreachable) as error:
                trouble = Trouble.UNREAD, joined(": ", address, str(error))
                deadline = min(deadline, began + FAILING_SECONDS)
                answer_cache.keep(f"failed {address}", str(began).encode())
    return trouble


def _save_trouble(forge: Forge, trouble: str, detail: str) -> None:
    english, parts = to_columns(detail)
    # A forge that backs off says why itself.
    if (forge.watch_trouble, forge.watch_detail) != (trouble, english) and not forge.is_backing_off:
        same = Forge.objects.filter(pk=forge.pk, saved_at=forge.saved_at)
        same.update(watch_trouble=trouble, watch_detail=english, watch_detail_parts=parts)
        announce(workspace_topic(forge.pk))


def _address(forge: Forge, number: int) -> str:
    return address_of(forge, Item(number, is_pull=False))


def _seen(forge: Forge, issue: Issue) -> str:
    """Return what changes with the issue, and with the settings that say who is trusted."""
    return f"{issue.updated_at} {forge.saved_at.timestamp()}"


def _update_listed(forge: Forge, client: Client, issue: Issue, row: WatchedIssue | None) -> None:
    # Its time counts whole seconds, and its events may be listed a moment late. So look again in the next round.
    is_recent = issue.updated_at > time.time() - SETTLING_SECONDS
    if (labelling := client.labelling(issue, forge.watch_label)) is None:
        return
    is_new = row is None or row.labelling != labelling.id
    is_wanted = is_trusted(forge, client, labelling.by)
    is_unknown = is_new and is_wanted is None
    source = _as_labelled(forge, client, issue, labelling) if is_new and is_wanted else None
    address = _address(forge, issue.number)
    with locked_workspace(forge.pk) as workspace:
        now, _created = WatchedIssue.objects.get_or_create(workspace=workspace, address=address, number=issue.number)
        # Another runner may have been here first, or an admin may have changed the settings.
        if (now.labelling, now.seen) != ((row.labelling, row.seen) if row else ("", "")) or not _settings_unchanged(
            forge
        ):
            return
        if is_wanted and is_new:
            _make_task(forge, workspace, now, source)
            now.write(labelling=labelling.id)
        elif is_wanted and not now.is_listed:
            _change_issue_hold(now, None, IssueHold.CLOSED)
        elif is_new and now.labelling:
            # It was taken off, and a stranger has put it back.
            _change_issue_hold(now, IssueHold.UNLABELLED)
            now.write(labelling="")
        now.write(label=forge.watch_label, seen=_seen(forge, issue) + "?" * (is_recent or is_unknown), is_listed=True)
    if is_unknown:
        raise TrustUnknown(labelling.by)


def _settings_unchanged(forge: Forge) -> bool:
    return Forge.objects.filter(pk=forge.pk, saved_at=forge.saved_at).exists()


def _as_labelled(forge: Forge, client: Client, issue: Issue, labelling: Labelling) -> Source | None:
    """Return the issue as it was when it was labelled, or None if a stranger's later edit may be in it."""
    if not all(is_trusted(forge, client, editor) for editor in labelling.editors):
        return None
    return source_of_issue(forge, client, replace(issue, title=labelling.title, text=labelling.text))


def _make_task(forge: Forge, workspace: Workspace, row: WatchedIssue, source: Source | None) -> None:
    """With no source, make a card that has none of the issue's words, for a person to look at."""
    if task := open_task_for(workspace.pk, row.address):
        if task.description != row.address or task.held_for != IssueHold.EDITED:
            _change_issue_hold(row, None, *IssueHold)
            return
        delete_task(task.pk)
    step = workspace.steps.filter(pk=forge.watch_step_id or "").first() or starting_step(workspace)
    if source:
        create_task(workspace, source.title, source.description, step, source=source)
        return
    title = _("Issue #%d") % row.number
    create_task(workspace, title, row.address, step, source=Source(row.address, title, ""), automate=False)
    _change_issue_hold(row, IssueHold.EDITED)


def _update_unlisted(forge: Forge, client: Client, row: WatchedIssue) -> None:
    """Find out why an issue is no longer listed, and hold its task, unless the task's own work has closed it."""
    reason = None
    if row.labelling and (task := open_task_for(forge.pk, row.address)):
        try:
            issue = client.issue(row.number)
        except ForgeDenied:
            issue = None
        # A list that changes between two pages skips one.
        if issue and issue.is_open and issue.has_label(row.label):
            return
        reason = IssueHold.UNLABELLED if issue and issue.is_open else IssueHold.CLOSED
        if reason == IssueHold.CLOSED and any(
            _is_merged(forge, pull) for pull in PullRequest.objects.filter(task=task)
        ):
            reason = None
    with locked_workspace(forge.pk):
        # Once, so that a person who lets the task go on is not overruled.
        is_first = WatchedIssue.objects.filter(pk=row.pk, seen=row.seen, is_listed=True).update(is_listed=False)
        if is_first and reason:
            _change_issue_hold(row, reason)


def _is_merged(forge: Forge, pull: PullRequest) -> bool:
    with talking_to(forge.at(pull.address)) as client:
        return pull.number is not None and client.read(pull.number).state == PullRequest.State.MERGED


def _change_issue_hold(row: WatchedIssue, reason: Task.IssueHold | None, *replaced: Task.IssueHold) -> None:
    """Set the hold of the issue's open task and its attempts, where there is none or one of those to be replaced."""
    if found := open_task_for(row.workspace_id, row.address):
        with locked_attempts(found.pk) as queues:
            for task in queues.locks.tasks.values():
                if task.held_for in ("", *replaced) and not task.archived_at:
                    set_issue_hold(queues, task, reason)
