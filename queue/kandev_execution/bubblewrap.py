"""Finds bubblewrap, and says why no sandbox can start on this machine, if none can."""

import shutil
import subprocess
from pathlib import Path

from kandev.core.errors import Conflict
from kandev_execution import sentences

UNSHARED = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
    # In a namespace of its own, a program could step out from under the read-only mounts in its folder.
    "--disable-userns",
)
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
APPARMOR_CURE = (
    "sudo apt install apparmor-profiles"
    " && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)

_working: set[str] = set()


class SandboxUnavailable(Conflict):
    code = "sandbox_unavailable"


def sandbox_problem() -> str:
    """Return why no sandbox can start on this machine, and the fix. Empty if one can."""
    try:
        require_sandbox()
    except SandboxUnavailable as error:
        return str(error)
    return ""


def require_sandbox() -> None:
    program = find_bubblewrap()
    if program in _working:
        return
    try:
        trial = [program, "--unshare-net", *UNSHARED, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
        failure = done.returncode and (done.stderr.decode(errors="replace").strip()[-300:] or done.returncode)
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = str(error)
    if failure and APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1":
        raise SandboxUnavailable(sentences.APPARMOR_FORBIDS % {"cause": failure, "cure": APPARMOR_CURE})
    if failure:
        raise SandboxUnavailable(sentences.SANDBOX_CANNOT_START % failure)
    _working.add(program)


def find_bubblewrap() -> str:
    if program := shutil.which("bwrap"):
        return program
    raise SandboxUnavailable(sentences.NO_BUBBLEWRAP)
