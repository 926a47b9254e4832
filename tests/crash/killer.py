"""Chooses the moment of each kill."""

import collections
import contextlib
import math
import time

import psutil

from tests.crash.loads import PATIENCE_SECONDS
from tests.support.waiting import wait_for

# Work that this many kills have cut off gets some time to finish, or it would only ever be begun.
KILLS_IN_A_ROW = 2


class Killer:
    """Goes round `plan`, in which each is an `AimedLoad` or the name of one of its own moments."""

    def __init__(self, project, loads, plan, random):
        self.server, self.plan, self.random = project.server, collections.deque(plan), random
        self.loads, self.log = loads, project.script / "agent.jsonl"
        self.start_seconds, self.seconds_until, self.cut_off = 1, {}, {}

    def wait_for_a_moment(self):
        """Return its name. The server has just been started."""
        self.began, target = time.monotonic(), self.plan[0]
        self.plan.rotate(-1)
        if not isinstance(target, str):
            self.set_rush(False)
            self.until_it_answers()
            self.give_respite()
            if target.is_idle.is_set():
                return self.aim_at(target)
            target = "prompting"
        self.set_rush(True)
        getattr(self, f"while_{target}")()
        return f"while {target}"

    def set_rush(self, is_on):
        for load in self.loads:
            load.rush.set() if is_on else load.rush.clear()

    def until_it_answers(self):
        wait_for(self.server.answers, "the server to start", PATIENCE_SECONDS)
        if self.began:
            self.start_seconds, self.began = time.monotonic() - self.began, None

    def give_respite(self):
        began = time.monotonic()
        for load in [load for load, kills in self.cut_off.items() if kills >= KILLS_IN_A_ROW]:
            load.is_idle.wait(max(0, began + load.RESPITE_SECONDS - time.monotonic()))
            # If that was not enough, it is waiting for a claim to run out.
            self.cut_off[load] = -KILLS_IN_A_ROW

    def while_starting(self):
        time.sleep(self.random.uniform(0, self.start_seconds))

    def while_recovering(self):
        self.until_it_answers()
        time.sleep(self.random.uniform(0, 0.5))

    def while_prompting(self):
        self.until_it_answers()
        seen, wanted = self.log.stat().st_size, self.random.randint(3, 12)

        def prompts_arrived():
            with self.log.open() as log:
                log.seek(seen)
                return log.read().count('"event": "prompt"') >= wanted

        wait_for(prompts_arrived, "prompts to reach the agents", PATIENCE_SECONDS)
        wait_for(
            lambda: not any(map(is_alive, self.server.seen)), "what earlier servers left to be ended", PATIENCE_SECONDS
        )
        self.server.seen.clear()
        time.sleep(self.random.uniform(0, 0.1))

    def aim_at(self, load):
        """Have it take a step. Wait for one of that step's moments or, one time in three, for any time before it."""
        name, has_come = self.random.choice([*load.moments().items()])
        is_early = name in self.seconds_until and self.random.random() < 1 / 3
        latest, began = self.random.uniform(0, self.seconds_until[name]) if is_early else math.inf, time.monotonic()
        self.cut_off[load] = 0
        load.is_idle.clear()
        while not has_come():
            if (waited := time.monotonic() - began) > latest:
                return f"before {name}"
            if load.is_idle.wait(0.002):
                return f"after {name}"
            assert waited < PATIENCE_SECONDS, f"waited for the moment when {name}"
        self.seconds_until[name] = time.monotonic() - began
        return f"as {name}"

    def kill(self):
        """The server alone, as the kernel does when memory runs out, or all of its processes, as systemd does."""
        takes_all = self.random.random() < 0.3
        # Listing its processes takes longer than many a moment lasts.
        self.server.process.suspend()
        family = self.server.family()
        self.server.crash()
        for process in family if takes_all else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.cut_off = {load: kills + 1 for load, kills in self.cut_off.items() if not load.is_idle.is_set()}


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
