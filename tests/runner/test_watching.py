import asyncio

from kandev.workbench.overview import needing_attention
from kandev_runner import leases
from kandev_runner.turn_timer import SILENT_SECONDS, Watch
from kandev_runner.writer import Ledger


def test_silence_shows_on_home_and_a_wait_for_a_person_counts_for_nothing(local):
    session = local.session()
    session.add("A")
    claim = leases.claim(session.identity, "runner")
    session.send()
    watch = Watch(Ledger(claim), max_minutes=30)

    def after(seconds, asking=False):
        watch.looked_at, watch.heard_at = watch.looked_at - seconds, watch.heard_at - seconds
        asyncio.run(watch.look(asking=asking))
        return [need.title for need in needing_attention(local.user)], session.status()["state"]

    after(0, asking=True)
    assert after(10 * SILENT_SECONDS) == ([], "running")
    assert after(SILENT_SECONDS) == (["Task"], "running")
    watch.hear()
    assert after(0) == ([], "running")
    assert after(SILENT_SECONDS / 2) == ([], "stopping")
