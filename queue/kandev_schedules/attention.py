"""The schedules that cannot run, for the inbox."""

from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.attention import Need
from kandev_schedules.models import Schedule
from kandev_tasks.models import Workspace


def needing_attention(user: User) -> list[Need]:
    """List them as soon as the cause is there, and not only once a run has been skipped."""
    may_run = Workspace.objects.filter(pk=OuterRef("workspace"), members=OuterRef("author"), members__is_active=True)
    broken = Q(step=None) | Q(has_author=False) | Q(last_outcome=Schedule.Outcome.FAILED)
    schedules = Schedule.objects.filter(workspace__members=user).annotate(has_author=Exists(may_run))
    needs = []
    for each in schedules.filter(
        Q(broken, is_active=True) | Q(is_active=False, last_outcome=Schedule.Outcome.RESTORED)
    ):
        reason = each.get_last_outcome_display()
        if each.is_active and each.step_id is None:
            reason = _("It cannot run, because its step was deleted. Choose another.")
        elif each.is_active and not each.has_author:
            reason = _("It cannot run, because whoever saved it has left the workspace. Save it to take it over.")
        url = reverse("schedule", args=[each.workspace_id, each.pk])
        needs.append(Need(url, "clock", _("Schedule"), each.name, reason, url))
    return needs
