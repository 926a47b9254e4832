import asyncio

from kandev.core.wakeups import deliver, listening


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
