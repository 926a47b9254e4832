"""The Share button beside what an agent lacks in the sandbox."""

from django.db import transaction
from django.utils.translation import gettext as _

from kandev.core.encrypted import WrongKey, is_readable
from kandev.core.errors import Invalid, NotFound
from kandev_execution import processes
from kandev_runner.profiles import save_profile
from kandev_tasks.models import AgentProfile


@transaction.atomic
def add_share(agent_id: str, path: str = "", variable: str = "") -> AgentProfile:
    """Let the agent read a path, or copy one of the server's variables to its profile."""
    profile = AgentProfile.objects.select_for_update().filter(pk=agent_id).first()
    if profile is None:
        raise NotFound
    if bool(path) == bool(variable):
        raise Invalid(_("Give either a path or a variable."))
    if not is_readable(profile, "env"):
        raise WrongKey
    if path:
        is_shared = any(share["path"] == path for share in profile.shares)
        return profile if is_shared else save_profile(profile, shares=[*profile.shares, {"path": path}])
    if variable not in processes.inherited():
        raise Invalid(_("The server has no variable %s.") % variable)
    return save_profile(profile, env={variable: processes.inherited()[variable]} | profile.env)
