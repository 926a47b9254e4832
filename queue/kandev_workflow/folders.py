from pathlib import Path

from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev_tasks.models import Workspace


class FolderUnavailable(Conflict):
    code = "folder_unavailable"


def prepare_folder(task_id: str) -> Path:
    """The folder that a task's agents work in. Called before an agent starts, never between two of its turns."""
    folder = Path(Workspace.objects.get(tasks=task_id).path)
    if not folder.is_dir():
        raise FolderUnavailable(
            _("The folder %s does not exist. Create it, or change the workspace's folder in Settings.") % folder
        )
    return folder
