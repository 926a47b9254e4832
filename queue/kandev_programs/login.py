"""`login.py SHELL` starts a shell whose controlling terminal is its standard input. Standard library only.

Job control and Ctrl-C need that. It must happen in here, since a sandbox begins a session of its own.
"""

import os
import signal
import sys


def main(shell: str) -> None:
    os.login_tty(os.dup(0))
    # Python ignores some of these, and a server that was started with nohup or & ignores the others.
    for name in ("SIGPIPE", "SIGXFSZ", "SIGHUP", "SIGINT", "SIGQUIT", "SIGTSTP", "SIGTTIN", "SIGTTOU"):
        signal.signal(signal.Signals[name], signal.SIG_DFL)
    # These describe the terminal in which the server was started.
    for name in ("COLUMNS", "LINES", "STY", "TERM_PROGRAM", "TMUX", "TMUX_PANE"):
        os.environ.pop(name, None)
    # Someone who runs Kandev as a service may have no shell, and a sandbox may not show theirs.
    for program in (shell, "bash"):
        try:
            os.execvp(program, [program])
        except OSError as error:
            print(f"{program}: {error.strerror}", flush=True)
    sys.exit(127)


if __name__ == "__main__":
    main(sys.argv[1])
