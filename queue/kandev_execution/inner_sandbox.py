"""Stands in for the bubblewrap in which Codex runs each command, since none can start inside ours.

Landlock lets the command write only where Codex's own sandbox would, so Codex still has to ask for the rest. Codex
closes the network itself, with seccomp. Standard library only.
"""

import os
import shutil
import struct
import sys

from kandev_execution.entry import CREATE_RULESET, RESTRICT_SELF, landlock_version, restore_signals, system_call

ADD_RULE, PATH_BENEATH = 445, 1
WRITE_FILE, REFER, TRUNCATE = 1 << 1, 1 << 13, 1 << 14
# To remove a folder or a file, and to make each kind of file.
REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
INNER_STAGE = "--apply-seccomp-then-exec"


def allow_writes_only_in(paths: list[str]) -> None:
    version = landlock_version()
    in_file = WRITE_FILE | TRUNCATE * (version >= 3)
    in_folder = in_file | REMOVE_AND_MAKE | REFER * (version >= 2)
    ruleset = system_call(CREATE_RULESET, struct.pack("Q", in_folder), 8, 0)
    for path in filter(os.path.exists, paths):
        rule = struct.pack("=Qi", in_folder if os.path.isdir(path) else in_file, os.open(path, os.O_PATH))
        system_call(ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
    if ruleset < 0 or system_call(RESTRICT_SELF, ruleset, 0) < 0:
        sys.exit("This kernel has no Landlock, so the command cannot be confined. Ask to run it unconfined.")


def main() -> None:
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options, command = words[:end], words[end + 1 :]
    restore_signals()
    # Codex tries its bubblewrap on `true`. Any other caller expects namespaces, and must see that there are none.
    if INNER_STAGE not in command and command not in (["/usr/bin/true"], ["/bin/true"]):
        others = os.pathsep.join(folder for folder in os.get_exec_path() if not folder.startswith("/run/kandev"))
        os.execv(shutil.which("bwrap", path=others) or "/usr/bin/bwrap", ["bwrap", *words])

    def after(option: str, offset: int = 1) -> list[str]:
        return [options[index + offset] for index, word in enumerate(options) if word == option]

    # Its daemon's sockets are the one thing that Codex always hides, and no daemon runs here.
    modes = zip(after("--perms"), after("--perms", 3), strict=True)
    if any(mode == "000" and "codex-daemon" not in path for mode, path in modes):
        sys.exit("Codex's settings hide some files from commands, which cannot be done here. Ask to run it unconfined.")
    allow_writes_only_in(["/dev", *after("--bind"), *after("--bind-try")])
    for folder in after("--chdir"):
        os.chdir(folder)
    os.execvp(command[0], [*after("--argv0"), *command][:1] + command[1:])
