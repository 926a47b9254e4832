import asyncio

from kandev.core.wakeups import ORDER, deliver, deliver_all, listening


def test_wake_ups_collapse_until_a_wait_returns_and_the_next_one_counts_again():
    async def is_woken_after(listener, wake_ups):
        for _ in range(wake_ups):
            await asyncio.to_thread(deliver, ["topic"])
        woken = listener.woken.is_set()
        await listener.wait(0)
        return woken

    async def listen():
        with listening("topic") as listener:
            return [await is_woken_after(listener, wake_ups) for wake_ups in (3, 0, 1)]

    assert asyncio.run(listen()) == [True, False, True]


def test_an_order_is_never_guessed_when_wake_ups_were_lost():
    async def woken():
        with listening("status") as looker, listening(f"{ORDER}stop") as obeyer:
            deliver_all()
            await asyncio.sleep(0)
            return looker.woken.is_set(), obeyer.woken.is_set()

    assert asyncio.run(woken()) == (True, False)
