"""What each saving at the start buys: the server's CPU time until the API answers, by turns. Use `pytest -s`.

OTHER_KANDEV may name another version's `kandev` program, to be measured in the same run.
"""

import contextlib
import os
import statistics

from tests.support.server import Server
from tests.support.variants import variant

ROUNDS = 9
NOT_HIDDEN = """
from kandev.core import imports
hiding = imports.hiding
imports.hiding = lambda *names: contextlib.nullcontext() if {name!r} in names else hiding(*names)
"""
CHANGES = {
    "as it is": "",
    "with REST framework's optional imports": NOT_HIDDEN.format(name="pygments"),
    "with Daphne's optional imports": NOT_HIDDEN.format(name="OpenSSL"),
    "with the garbage collector on": "import gc; gc.disable = gc.set_threshold = lambda *limits: None",
}


def restart(server):
    server.start().ok("GET", "/api/workspaces")
    seconds, memory = sum(server.process.cpu_times()[:2]), server.process.memory_info().rss
    server.stop()
    return seconds, memory / 1e6


def test_start(tmp_path):
    programs = {name: variant(tmp_path / f"kandev-{place}", CHANGES[name]) for place, name in enumerate(CHANGES)}
    if other := os.environ.get("OTHER_KANDEV"):
        programs["the other version"] = other
    with contextlib.ExitStack() as stack:
        servers = {}
        for place, (name, program) in enumerate(programs.items()):
            (tmp_path / str(place)).mkdir()
            servers[name] = stack.enter_context(Server(tmp_path / str(place), program=program))
            servers[name].add_people()
        rounds = [{name: restart(server) for name, server in servers.items()} for _ in range(ROUNDS)]
    for name in servers:
        seconds, memory = (statistics.median(each[name][part] for each in rounds) for part in (0, 1))
        ratio = statistics.median(each[name][0] / each["as it is"][0] for each in rounds)
        print(f"{name}: {seconds:.2f} s of CPU time, {ratio:.2f} times as much, and {memory:.0f} MB")
