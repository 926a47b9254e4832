"""Audio needs libraries that a plain install leaves out."""

from importlib.util import find_spec

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict

LIBRARIES = ["av", "faster_whisper", "safetensors"]


class AudioNotInstalled(Conflict):
    code = "AUDIO_NOT_INSTALLED"
    message = _("This server cannot handle audio yet. Run pip install '.[audio]' in Kandev's folder, then restart it.")


def audio_installed() -> bool:
    return all(find_spec(name) for name in LIBRARIES)


def require_audio() -> None:
    if not audio_installed():
        raise AudioNotInstalled
