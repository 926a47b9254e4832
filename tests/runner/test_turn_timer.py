import asyncio

from kandev_runner import leases
from kandev_runner.turn_timer import SILENT_SECONDS, TurnTimer
from kandev_runner.writer import Writer
from tests.support.inbox import items_of


def test_silence_shows_on_home_and_a_wait_for_a_person_counts_for_nothing(local):
    session = local.session()
    session.add("A")
    claim = leases.claim(session.identity, "runner")
    session.send()
    timer = TurnTimer(Writer(claim), max_minutes=30)

    def after(seconds, asking=False):
        timer.looked_at, timer.heard_at = timer.looked_at - seconds, timer.heard_at - seconds
        asyncio.run(timer.check(asking=asking))
        return [item.title for item in items_of(local.user)], session.status()["state"]

    after(0, asking=True)
    assert after(10 * SILENT_SECONDS) == ([], "running")
    assert after(SILENT_SECONDS) == (["Task"], "running")
    timer.reset_silence()
    assert after(0) == ([], "running")
    assert after(SILENT_SECONDS / 2) == ([], "stopping")
