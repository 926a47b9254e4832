import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.client import Refused, Socket
from tests.support.machine import program
from tests.support.terminals import Terminal
from tests.support.waiting import wait_for

# Out of its shell's session and process group, and deaf to a hang-up.
RUNAWAY = "(setsid nohup sleep 600 >/dev/null 2>&1 &)\r"
EDITOR = """
import signal, time
signal.signal(signal.SIGWINCH, lambda *_: print("redrawn"))
print("\\x1b[?1049h", "\\n".join(map(str, range(60_000))), "ready")
time.sleep(600)
"""


def refusal_of(*words, **options):
    with pytest.raises(Refused) as refused:
        Terminal(*words, **options)
    return refused.value.code


def with_a_runaway(workshop, task, *words, **options):
    terminal, before = Terminal(workshop.server, task, *words, **options), len(workshop.running("sleep"))
    terminal.type(RUNAWAY)
    wait_for(lambda: len(workshop.running("sleep")) > before, "the background job")
    return terminal


@pytest.mark.parametrize("sandbox", [False, True], ids=["direct", "sandboxed"])
def test_it_is_a_real_terminal_in_the_tasks_folder_and_dies_with_the_server(workshop, sandbox):
    program("vim", "vim")
    workshop.set(sandbox=sandbox)
    server, task = workshop.server, workshop.task()
    terminal = Terminal(server, task, columns=100, rows=30)
    folder = Path(terminal.run("pwd"))
    assert folder.parent == server.home / "worktrees"
    assert terminal.run("stty size </dev/tty") == "30 100"
    assert terminal.run("env | grep -c -e KANDEV_ -e secret-secret") == "0"
    assert ("No such file" in terminal.run(f"ls {server.home}/audio.key")) == sandbox
    assert terminal.run("printf é中😀 | wc -m") == "3"

    terminal.tell("resize", columns=90, rows=20)
    assert terminal.run("stty size </dev/tty") == "20 90"

    terminal.type("sleep 600\r")
    [job] = wait_for(lambda: workshop.running("sleep"), "the job")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg\r")
    wait_for(lambda: job.status() == "sleeping", "the job to go on")
    terminal.type("\x03")
    assert terminal.run("echo $?") == "130"

    terminal.type("vim -u NONE -N notes.txt\r")
    terminal.expect('"notes.txt"')
    terminal.type("Ofirst é\x1bGolast\x1b:wq\r")
    wait_for(lambda: not workshop.running("vim"), "vim to exit")
    terminal.type("git add -p\r")
    terminal.expect(r"\(1/2\) Stage this hunk")
    terminal.type("y\r")
    terminal.expect(r"\(2/2\) Stage this hunk")
    terminal.type("n\r")
    assert terminal.run("git diff --cached | grep '^+[^+]'") == "+first é"
    assert (folder / "notes.txt").read_text().endswith("29\nlast\n")

    with_a_runaway(workshop, task)
    server.crash()
    wait_for(lambda: not workshop.running(), "every process to end")


def test_tabs_share_a_persons_shell_and_only_the_one_in_use_answers_it(workshop):
    workshop.set(sandbox=False)
    server, session = workshop.server, workshop.busy_session()
    task = session["task_id"]
    first = Terminal(server, task)
    first.type("kept=yes\r")
    assert first.run("echo $kept") == "yes"
    assert Terminal(server, task, "member").run("echo $kept") == ""

    second = Terminal(server, task, columns=40, rows=10)
    assert second.size == {"columns": 80, "rows": 24}
    second.expect("<yes>")
    second.tell("resize", columns=40, rows=10)
    assert first.notified("terminal.resized") == {"columns": 40, "rows": 10}

    second.type("printf 'asking%s' 1; read -sd R answer\r")
    first.expect("asking1")
    first.type("\x1b[1;1R")
    # Its frames are taken in order, so this refusal shows that the answer has been dealt with.
    first.tell("resize", columns=0, rows=10)
    with pytest.raises(Refused, match="columns"):
        first.notified("nothing")
    second.type("\x1b[2;2R")
    assert second.run('echo "${answer:2}"') == "2;2"

    # One that has yet to draw its replay is answering old questions.
    third = Terminal(server, task, acknowledges=True)
    third.type("\x1b[3;3R")
    assert third.run("echo clean") == "clean"
    assert b"not found" not in third.seen

    first.type("exit 3\r")
    assert second.notified("terminal.ended") == {"reason": "exited", "message": "", "exit_code": 3}

    workshop.set(sandbox=True)
    assert refusal_of(server, task) == "sandbox_changing"
    workshop.touch()
    workshop.until(session)
    # Both at once, so each would take the folder into its sandbox.
    with ThreadPoolExecutor() as both:
        fresh = list(both.map(partial(Terminal, server, task), ("admin", "member")))
    assert [each.run("echo $kept; git log --oneline | wc -l") for each in fresh] == ["\n1"] * 2


def test_one_opened_just_after_the_sandbox_is_turned_on_is_not_the_old_shell(workshop):
    workshop.set(sandbox=False)
    server, task = workshop.server, workshop.task()
    Terminal(server, task).run("true")
    # After a look at its settings, a terminal rests before the next.
    workshop.set(name="Woken")
    workshop.set(sandbox=True)
    assert "No such file" in Terminal(server, task).run(f"ls {server.home}/audio.key")


def test_endless_output_is_bounded_and_a_stalled_tab_or_an_unread_paste_keeps_no_key_out(workshop):
    server, session = workshop.server, workshop.session()
    task = session["task_id"]
    terminal = Terminal(server, task, acknowledges=True)
    terminal.type("seq 100000; echo done$?\r")
    # Long enough for the output to overrun what is kept, if it were not held back.
    time.sleep(0.5)
    terminal.expect("done0")
    assert b"".join(b"%d\r\n" % n for n in range(1, 100001)) in terminal.seen

    stalled = Terminal(server, task, acknowledges=True)
    terminal.connection.close()
    stalled.type("printf '\\e[?1h'; head -c 2000000 /dev/zero | tr '\\0' x; touch written; yes\r")
    wait_for(lambda: list(server.home.glob("worktrees/*/written")), "the output to go on without the stalled tab")
    assert Socket(server).queue("get", session)["state"] == "idle"

    late = Terminal(server, task, acknowledges=True)
    replay = late.next()
    assert b"\x1b[?1h" in replay[:100]
    assert len(replay) < 257 * 2**10
    wait_for(lambda: workshop.running("yes"), "the flood")
    late.type("# nothing reads this line\r" * 30_000)
    late.type("x" * 2**20)
    with pytest.raises(Refused, match="1 MiB"):
        late.notified("nothing")
    late.type("\x03")
    wait_for(lambda: not workshop.running("yes"), "Ctrl-C to end it")
    assert late.run("echo $?") == "130"
    stalled.expect("<130>")
    assert stalled.resets > 1

    # As an editor that has written more than is kept, and draws its screen again when the size changes.
    (Path(late.run("pwd")) / "editor.py").write_text(EDITOR)
    late.type(f"{sys.executable} -I -S editor.py\r")
    late.expect("ready")
    Terminal(server, task).expect("redrawn")


def test_it_is_for_members_with_full_rights_and_ends_with_what_allowed_it(workshop):
    server, task = workshop.server, workshop.task()
    assert refusal_of(server, task, "stranger") == refusal_of(server, "no-such-task") == "NOT_FOUND"
    assert refusal_of(server, task, columns=10**6) == refusal_of(server, "a\0b") == "VALIDATION_ERROR"
    server.tokens["reader"] = server.command("token", "admin", "--scope", "read").splitlines()[0]
    assert refusal_of(server, task, "reader") == "OUT_OF_SCOPE"
    assert not (server.home / "worktrees").exists()

    def ends(terminal):
        try:
            ending = terminal.notified("terminal.ended")["reason"]
            # By name, since the server's own git may be at work in the folder.
            assert not [*workshop.running("bash"), *workshop.running("sleep")]
        except ConnectionClosed as closed:
            ending = closed.rcvd.code
        wait_for(lambda: not workshop.running(), "every process to end")
        return ending

    browser = server.sign_in("member")
    cookie = {"Cookie": f"kandev_session={browser.cookies['kandev_session']}"}
    with pytest.raises(InvalidStatus, match="403"):
        Terminal(server, task, None, cookie | {"Origin": "http://127.0.0.1:20000"})
    terminal = with_a_runaway(workshop, task, None, cookie | {"Origin": server.url})
    browser.post(f"{server.url}/sign-out", {"csrfmiddlewaretoken": browser.cookies["kandev_csrf"]})
    assert ends(terminal) == 4401

    terminal = with_a_runaway(workshop, task, "member")
    workshop.set(members=["admin"])
    assert ends(terminal) == 4401

    terminal = with_a_runaway(workshop, task)
    terminal.tell("close")
    assert ends(terminal) == "stopped"

    terminal = with_a_runaway(workshop, task)
    workshop.set(sandbox=False)
    assert ends(terminal) == "settings_changed"

    terminal = with_a_runaway(workshop, task)
    shutil.rmtree(terminal.run("pwd"))
    workshop.set(name="Woken")
    assert ends(terminal) == "folder_removed"

    terminal = with_a_runaway(workshop, task)
    server.ok("POST", f"/api/tasks/{task}/archive")
    assert ends(terminal) in ("task_archived", "folder_removed")
    assert refusal_of(server, task) == "task_archived"

    with_a_runaway(workshop, workshop.task())
    server.stop()
    assert not workshop.running()
