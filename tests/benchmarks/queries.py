"""The statements that a server sends to SQLite for a turn and in an idle minute. Use `pytest -qs`, and -v for each."""

import collections
import time

import pytest

from tests.support.project import Project
from tests.support.repositories import Checkout
from tests.support.variants import variant

TURNS, AGENTS = 9, 8
PROMPT = "[sh date +%N >> a] [sleep 0.5]"
# SQLite's own trace, so with BEGIN, COMMIT and what opens a connection. Not what a statement runs inside itself.
LOGGED = """
import os, re, sqlite3.dbapi2, time, traceback
log, connect = open(os.environ["QUERY_LOG"], "a", buffering=1), sqlite3.dbapi2.connect

def note(sql):
    ours = [each.name for each in traceback.extract_stack() if re.search("/kandev(_.*|/accounts)/", each.filename)]
    table = re.search('(?:FROM|INTO|UPDATE) "?(\\w+)|$', sql)[1] or ""
    if not sql.startswith("--"):
        log.write(f"{time.monotonic()}\\t{' '.join(ours)}: {sql.split()[0]} {table}\\n")

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(note)
    return connection

sqlite3.dbapi2.connect = traced
"""


@pytest.fixture
def project(install, tmp_path):
    install.program, install.cold = variant(tmp_path / "logged", LOGGED), True
    install.env["QUERY_LOG"] = str(tmp_path / "queries")
    project = Project(install.start())
    repository = Checkout.create(project.folder)
    repository.write({"a": "a"})
    repository.git("add", ".")
    repository.git("commit", "--quiet", "--message", "Begin")
    return project


@pytest.fixture
def report(tmp_path, pytestconfig):
    def report(name, began, ended, share=1):
        rows = [line.split("\t") for line in (tmp_path / "queries").read_text().splitlines()]
        counts = collections.Counter(what for at, what in rows if began <= float(at) < ended)
        print(f"\n{name}: {counts.total() / share:.0f}")
        for what, count in counts.items() if pytestconfig.get_verbosity() >= 0 else ():
            print(f"{count / share:6.1f} {what}")

    return report


def test_turn(project, report):
    session = project.session()
    project.add(session, "[hold gate]", *[PROMPT] * TURNS)
    project.touch()
    # Asking the server would be counted.
    while len(project.log("end_turn")) <= TURNS:
        time.sleep(0.1)
    sent = [line["at"] for line in project.log("prompt")[2:]]
    report("A queued turn", sent[0], sent[-1], len(sent) - 1)
    time.sleep(4)
    began = time.monotonic()
    project.add(session, PROMPT)
    time.sleep(4)
    report("A lone turn, with the request that adds it", began, time.monotonic())


def test_idle_minute(project, report):
    for _ in range(AGENTS):
        project.add(session := project.session(), "Hello")
        project.until(session)
    time.sleep(5)
    began = time.monotonic()
    time.sleep(60)
    report(f"An idle minute, with {AGENTS} agents that have finished", began, time.monotonic())
