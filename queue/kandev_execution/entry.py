"""The first program in a sandbox: `entry.py HOME FORK_LIMIT [link|seed PLACE SOURCE]... -- COMMAND...`.

Standard library only.
"""

# Pathlib would add to the start of every agent.

import contextlib
import ctypes
import itertools
import os
import resource
import signal
import struct
import sys

CREATE_RULESET, RESTRICT_SELF = 444, 446
ASK_VERSION, FIRST_WITH_SCOPES = 1, 6
ABSTRACT_SOCKETS = 1
NICENESS, KILLED_FIRST = 5, 1000


def landlock_version() -> int:
    """Return a negative number if the kernel has no Landlock."""
    return system_call(CREATE_RULESET, None, 0, ASK_VERSION)


def blocks_abstract_sockets() -> bool:
    return landlock_version() >= FIRST_WITH_SCOPES


def block_abstract_sockets() -> None:
    """Keep the host's abstract sockets out of reach, with Landlock. They belong to the network, which is shared."""
    scopes = struct.pack("QQQ", 0, 0, ABSTRACT_SOCKETS)
    ruleset = system_call(CREATE_RULESET, scopes, len(scopes), 0)
    if ruleset < 0 or system_call(RESTRICT_SELF, ruleset, 0) < 0:
        sys.exit(f"Landlock failed: {os.strerror(ctypes.get_errno())}")


def system_call(*arguments: int | bytes | None) -> int:
    longs = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(ctypes.CDLL(None, use_errno=True).syscall(*longs))


def link(name: str, target: str) -> None:
    if not os.path.islink(name) or os.readlink(name) != target:
        make_room(name)
        # Another program of the task may be starting too.
        with contextlib.suppress(FileExistsError):
            os.symlink(target, name)


def seed(name: str, source: str) -> None:
    """Copy a file of the user's. What the task makes of it stays, until the user's own has changed."""
    last_given, content = os.path.join(os.path.dirname(name), f".given{os.path.basename(name)}"), read(source)
    if os.path.islink(name) or not os.path.exists(name) or read(last_given) != content:
        for path in (name, last_given):
            make_room(path)
            with open(path, "wb") as file:
                file.write(content)


def read(path: str) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""


def make_room(name: str) -> None:
    """Make the folders above it, and remove what an earlier start left in their place or in its own."""
    for folder in itertools.accumulate(name.split("/")[:-1], os.path.join):
        if os.path.islink(folder):
            os.unlink(folder)
        os.makedirs(folder, exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        if os.path.isdir(name) and not os.path.islink(name):
            os.rename(name, f"{name}.set-aside-{os.urandom(4).hex()}")
        else:
            os.unlink(name)


def restore_signals() -> None:
    """Undo Python's ignoring of these signals, which a program would inherit."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def lower_session(process: str) -> None:
    """Lower a session's share. With autogroups and no cgroup, a process's own niceness counts only within that."""
    # The kernel takes ten such writes a second from ordinary users. The limits' next look tries again.
    with contextlib.suppress(OSError), open(f"{process}/autogroup", "w") as group:
        group.write(str(NICENESS))


def lower_priority(fork_limit: int) -> None:
    """Come after the server for the processor, and before it when the kernel must kill something for memory."""
    os.nice(NICENESS)
    lower_session("/proc/self")
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write(str(KILLED_FIRST))
    soft = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if fork_limit and (soft == resource.RLIM_INFINITY or fork_limit < soft):
        resource.setrlimit(resource.RLIMIT_NPROC, (fork_limit, fork_limit))


def main(words: list[str]) -> None:
    (home, fork_limit, *steps), command = words[: words.index("--")], words[words.index("--") + 1 :]
    lower_priority(int(fork_limit))
    if blocks_abstract_sockets():
        block_abstract_sockets()
    # Done from in here, since the home is the agent's and may hold links of its own.
    with contextlib.chdir(home):
        for verb, name, target in zip(steps[::3], steps[1::3], steps[2::3], strict=True):
            try:
                {"link": link, "seed": seed}[verb](name, target)
            except OSError as error:
                print(f"{target} is shared, but not as ~/{name}: {error.strerror}", file=sys.stderr)
    restore_signals()
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]} cannot run in the sandbox: {error.strerror}. Share the folder that it needs.")


if __name__ == "__main__":
    main(sys.argv[1:])
