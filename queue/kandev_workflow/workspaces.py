"""Creates and changes workspaces."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Invalid
from kandev.core.wakeups import REMOVED_MEMBERS_TOPIC, account_topic, announce
from kandev_execution.bubblewrap import require_sandbox, sandbox_problem
from kandev_execution.network.allowed_hosts import RULES_TOPIC
from kandev_execution.network.hosts import clean_hosts
from kandev_execution.shares import clean_shares
from kandev_queue.events import CLOCK_TOPIC
from kandev_tasks.models import Step, Workspace
from kandev_tasks.workspaces import workspace_topic
from kandev_worktrees.repositories import save_choices


def clean_folder(text: str) -> str:
    """Return the absolute path of an existing folder, however it was typed or pasted."""
    try:
        path = Path(text.strip().strip("\"'")).expanduser()
        if path.is_absolute() and path.is_dir():
            return str(path.resolve())
    except (OSError, RuntimeError):
        pass
    raise Invalid(_("There is no such folder on the server. Give the full path of a folder that exists."))


def _clean_sandbox(fields: dict[str, Any], learned: Collection[str] = ()) -> None:
    if fields.get("sandbox"):
        require_sandbox()
    if "shares" in fields:
        fields["shares"] = clean_shares(fields["shares"])
    if "allowed_hosts" in fields:
        fields["allowed_hosts"] = clean_hosts(fields["allowed_hosts"])
    if "setup_hosts" in fields:
        if unknown := [host for host in fields["setup_hosts"] if host not in learned]:
            raise Invalid(_("The set-up command has not used %s. Add it to the allowed hosts.") % unknown[0])
        fields["setup_hosts"] = [host for host in learned if host in fields["setup_hosts"]]


@transaction.atomic
def create_workspace(creator: User, *, path: str, members: Iterable[User] = (), **fields: Any) -> Workspace:
    choices = fields.pop("repositories", ())
    if "sandbox" not in fields:
        fields["sandbox"] = not sandbox_problem()
    _clean_sandbox(fields)
    workspace = Workspace.objects.create(path=clean_folder(path), **fields)
    if choices:
        save_choices(workspace, choices)
    workspace.members.set({creator, *members})
    announce(*(account_topic(member.pk) for member in workspace.members.all()))
    names = [_("Backlog"), _("In progress"), _("Review"), _("Done")]
    Step.objects.bulk_create(
        Step(workspace=workspace, name=name, position=n, is_done=name == names[-1]) for n, name in enumerate(names)
    )
    return workspace


@transaction.atomic
def update_workspace(workspace: Workspace, *, members: Iterable[User] | None = None, **fields: Any) -> Workspace:
    choices = fields.pop("repositories", ())
    _clean_sandbox(fields, workspace.setup_hosts)
    if "path" in fields:
        fields["path"] = clean_folder(fields["path"])
    for name, value in fields.items():
        setattr(workspace, name, value)
    workspace.save(update_fields=fields)
    if choices:
        save_choices(workspace, choices)
    if members is not None:
        announce(REMOVED_MEMBERS_TOPIC, *(account_topic(member.pk) for member in workspace.members.all()))
        workspace.members.set(members)
        announce(*(account_topic(member.pk) for member in workspace.members.all()))
    # The clock resumes the tasks that a budget held.
    announce(workspace_topic(workspace.pk), CLOCK_TOPIC, RULES_TOPIC)
    return workspace
