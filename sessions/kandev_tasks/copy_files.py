"""The paths that a workspace copies into each new worktree, as forms and the API take them."""

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

MAX_PATHS = 100
MAX_LENGTH = 500


def validate_copy_files(paths: list[str]) -> None:
    if len(paths) > MAX_PATHS or any(len(path) > MAX_LENGTH for path in paths):
        raise ValidationError(_("Name at most 100 files to copy, each in at most 500 characters."))
    for path in paths:
        if path.startswith(("/", "~")) or ".." in path.split("/") or not path.strip("./"):
            text = _("Cannot copy %(path)s. Give a path inside the workspace's folder, such as .env or config/*.json.")
            raise ValidationError(text, params={"path": path})
