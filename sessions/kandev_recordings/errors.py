from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.errors import Invalid, NotFound, TooLarge
from kandev_recordings.limits import MAX_FILE_BYTES
from kandev_recordings.models import ImportedFile


class Unusable(Invalid):
    """A file that gives no track. In an archive it is skipped with this note; alone, it is refused."""

    def __init__(self, note: ImportedFile.Note) -> None:
        super().__init__(_("This file cannot be used. %s") % note.label)
        self.note = note


class FileTooLarge(TooLarge):
    def __init__(self) -> None:
        super().__init__(_("A file may be at most %d GiB.") % (MAX_FILE_BYTES // 2**30))


class NoAudio(NotFound):
    code = "NO_AUDIO"
    message = gettext_lazy("There is no audio here.")


class ModelUnavailable(Exception):
    """A model cannot be downloaded, converted or loaded. The text says why."""

    @classmethod
    def of(cls, name: str, error: Exception) -> "ModelUnavailable":
        """Wrap any error from loading a model. The hub, the converter and the runtimes share no error type."""
        first_line = str(error).strip().partition("\n")[0]
        return cls(f"{name}: {first_line or type(error).__name__}")
