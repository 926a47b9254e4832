"""The first program in an agent's sandbox: `entry.py [LINK TARGET]... -- COMMAND...`. Standard library only."""

# Pathlib would add to the start of every agent.

import ctypes
import os
import signal
import struct
import sys

CREATE_RULESET, RESTRICT_SELF = 444, 446
ASK_VERSION, FIRST_WITH_SCOPES = 1, 6
ABSTRACT_SOCKETS = 1


def blocks_abstract_sockets() -> bool:
    return _call(CREATE_RULESET, None, 0, ASK_VERSION) >= FIRST_WITH_SCOPES


def block_abstract_sockets() -> None:
    """They belong to the network, which is shared. Landlock keeps those from outside out of reach."""
    scopes = struct.pack("QQQ", 0, 0, ABSTRACT_SOCKETS)
    ruleset = _call(CREATE_RULESET, scopes, len(scopes), 0)
    if ruleset < 0 or _call(RESTRICT_SELF, ruleset, 0) < 0:
        sys.exit(f"Landlock failed: {os.strerror(ctypes.get_errno())}")


def _call(*arguments: int | bytes | None) -> int:
    longs = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(ctypes.CDLL(None, use_errno=True).syscall(*longs))


def link(name: str, target: str) -> None:
    """Made from in here, since the home is the agent's and may hold links of its own."""
    if os.path.islink(name):
        if os.readlink(name) == target:
            return
        os.unlink(name)
    elif os.path.isfile(name):
        # The agent renewed its token by replacing the link, and the old token may have died with that.
        if os.access(target, os.W_OK) and os.path.getmtime(name) > os.path.getmtime(target):
            with open(name, "rb") as renewed, open(target, "wb") as shared:
                shared.write(renewed.read())
        os.unlink(name)
    os.makedirs(os.path.dirname(name), exist_ok=True)
    os.symlink(target, name)


def main(words: list[str]) -> None:
    links, command = words[: words.index("--")], words[words.index("--") + 1 :]
    if blocks_abstract_sockets():
        block_abstract_sockets()
    for name, target in zip(links[::2], links[1::2], strict=True):
        try:
            link(name, target)
        except OSError as error:
            print(f"{target} is shared, but not as {name}: {error.strerror}", file=sys.stderr)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]} cannot run in the sandbox: {error.strerror}. Share the folder that it needs.")


if __name__ == "__main__":
    main(sys.argv[1:])
