"""A key's echo against a `get` on the socket, and what endless output costs. Run it with `pytest -s`."""

import threading
import time
from statistics import median

from tests.programs.conftest import workshop  # noqa: F401
from tests.support.client import Socket
from tests.support.terminals import Terminal

ROUNDS, FLOOD_SECONDS = 300, 5


def milliseconds(action):
    # Keys are never back to back.
    time.sleep(0.01)
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def test_terminal(workshop):  # noqa: F811
    server, session = workshop.server, workshop.session()
    socket, terminal = Socket(server), Terminal(server, session["task_id"], acknowledges=True, columns=1000)
    terminal.run("true")
    terminal.expect("task-.*[$#] ")

    def key():
        terminal.type("x")
        assert terminal.next() == b"x"

    def get():
        socket.queue("get", session)

    # By turns, so that other work on the machine disturbs both alike.
    keys, gets = map(median, zip(*((milliseconds(key), milliseconds(get)) for _ in range(ROUNDS)), strict=True))
    print(f"\nA key's echo: {keys:.2f} ms. A get: {gets:.2f} ms. Ratio: {keys / gets:.2f}, and the bar is 3.")

    def watch():
        while b"ended" not in terminal.seen:
            sizes.append(len(terminal.next()))
            del terminal.seen[:-4096]

    sizes, memory, work = [], server.process.memory_info().rss, sum(server.process.cpu_times()[:2])
    terminal.type("\x15yes 'a line of output that is about as long as a line of a log'\r")
    watching = threading.Thread(target=watch)
    watching.start()
    began, flooded = time.perf_counter(), []
    while time.perf_counter() - began < FLOOD_SECONDS:
        flooded.append(milliseconds(get))
    grown, busy = server.process.memory_info().rss - memory, sum(server.process.cpu_times()[:2]) - work
    stopping = milliseconds(lambda: (terminal.type("\x03"), terminal.type("echo end''ed\r"), watching.join()))
    print(
        f"Under endless output of {sum(sizes) / FLOOD_SECONDS / 2**20:.1f} MiB/s, a get takes "
        f"{median(flooded) / gets:.2f} times as long, the server grows by {grown / 2**20:.1f} MiB, uses "
        f"{busy / FLOOD_SECONDS:.0%} of a core with those gets, and Ctrl-C takes {stopping:.0f} ms."
    )
