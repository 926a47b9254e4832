"""What each prepared statement buys: CPU time beside the plain ORM's, in turns within one run. Use `pytest -s`."""

import collections
import statistics
import time
from functools import partial

from django.db import transaction

from kandev.core.prepared import Prepared


def microseconds(call):
    began = time.process_time()
    for _ in range(20):
        call()
    return (time.process_time() - began) / 20 * 1e6


def test_each_use(local, monkeypatch):
    session, spare = local.busy_session(*["x" * 200] * 10), local.session()

    def turn():
        spare.add("x")
        spare.send()
        spare.finish()

    def add():
        session.do("remove", entry_id=session.add("x", client_queue_id=str(time.time()))["id"])

    session.do("remove", entry_id=session.status()["entries"][0]["id"])
    operations = {"get": session.status, "add and remove": add, "turn": turn}
    prepared, seen, uses = Prepared.__call__, {}, collections.defaultdict(collections.Counter)

    def plain(self, *arguments):
        return list(self.build(*arguments))

    for name, operation in operations.items():

        def watched(self, *arguments, name=name):
            seen.setdefault(self, arguments)
            uses[self][name] += 1
            return prepared(self, *arguments)

        monkeypatch.setattr(Prepared, "__call__", watched)
        operation()
        ratios = []
        for _ in range(7):
            monkeypatch.setattr(Prepared, "__call__", plain)
            slow = microseconds(operation)
            monkeypatch.setattr(Prepared, "__call__", prepared)
            ratios.append(slow / (fast := microseconds(operation)))
        print(f"{name}: {fast:.0f} µs, and {statistics.median(ratios):.2f} times that on the plain ORM")

    with transaction.atomic():
        for query, arguments in seen.items():
            fast, slow = (
                min(microseconds(partial(run, query, *arguments)) for _ in range(5)) for run in (prepared, plain)
            )
            print(f"{query.build.__qualname__}: {fast:.0f} µs, plain {slow:.0f} µs, in {dict(uses[query])}")
