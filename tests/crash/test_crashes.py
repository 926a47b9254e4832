"""Kills a busy server again and again. CRASH_KILLS and CRASH_SEED choose the run, and `-s` shows its totals.

Light work goes on all the time. Each piece of costly work is begun for a kill that is aimed at it, and it then has to
recover under the kills that follow. Every workspace is sandboxed.
"""

import collections
import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import psutil

from kandev.core import scratch
from kandev_execution.bubblewrap import sandbox_problem
from tests.crash.attempt_loads import Keeps
from tests.crash.forge_loads import PullRequests, Shipments
from tests.crash.git_loads import JointMerges, Landings, Merges, Restores
from tests.crash.killer import Killer
from tests.crash.loads import PATIENCE_SECONDS, Limits, Prompts, Schedules, Titles
from tests.crash.recording_loads import Minutes, Tracks
from tests.support import audio
from tests.support.machine import missing
from tests.support.project import Project
from tests.support.waiting import wait_for

KILLS = int(os.environ.get("CRASH_KILLS", 12))
SEED = int(os.environ.get("CRASH_SEED", 1))
# The default run has the first twelve. What may have a lease to wait out comes early.
PLAN = [
    *(Minutes, Tracks, "starting", Shipments, Landings, JointMerges, "recovering", "prompting"),
    *(Keeps, Shipments, Restores, PullRequests, "prompting", "starting", Merges, "recovering"),
    *("prompting", Landings, "starting", "prompting", JointMerges, "recovering", "prompting", "starting"),
    *(Shipments, "recovering", "prompting", Keeps, "recovering", "starting", "prompting", "prompting"),
]


def working_in(folder):
    return [process for process in psutil.process_iter(["cwd"]) if (process.info["cwd"] or "").startswith(f"{folder}")]


def test_nothing_is_lost_doubled_reordered_or_left_behind(install):
    if problem := sandbox_problem():
        missing(f"a bubblewrap that works: {problem}")
    (temporary := install.folder / "tmp").mkdir()
    install.env |= {"KANDEV_WHISPER_MODEL": audio.whisper_folder(), "KANDEV_FORGE_POLL_SECONDS": "2"}
    install.env |= {"KANDEV_VOICE_MODEL": str(install.folder / "absent.onnx"), "TMPDIR": str(temporary)}
    project, totals = Project(install.start()), collections.Counter()
    kinds = dict.fromkeys([*(each for each in PLAN[:KILLS] if not isinstance(each, str)), Titles, Limits])
    made = {kind: kind(project, Random(f"{SEED} {kind.__name__}")) for kind in kinds}
    loads = [*made.values(), Schedules(project, Random(SEED), count=KILLS // 2)]
    loads += [Prompts(project, Random(f"{SEED} {name}"), name, merging=name == "c") for name in "abc"]
    assert {workspace["sandbox"] for workspace in install.ok("GET", "/api/workspaces")["workspaces"]} == {True}
    killer = Killer(project, loads, [made.get(each, each) for each in PLAN], Random(SEED))
    began = time.monotonic()

    with ThreadPoolExecutor(len(loads)) as pool:
        running = [pool.submit(load.run) for load in loads]
        try:
            for kill in range(1, KILLS + 1):
                moment = killer.wait_for_a_moment()
                killer.kill()
                abandoned = list(temporary.glob(f"{scratch.PREFIX}*"))
                install.spawn("serve", "--port", str(install.port))
                totals[f"kills {moment}"] += 1
                print(f"{time.monotonic() - began:.0f} s: kill {kill} of {KILLS}, {moment}", flush=True)
                if any(load.done() for load in running):
                    break
        finally:
            for load in loads:
                load.over.set(), load.rush.set()
        for load in running:
            load.result()

        wait_for(install.answers, "the last start", PATIENCE_SECONDS)
        for counts in pool.map(lambda load: load.check(), loads):
            totals.update(counts)
    wait_for(lambda: not any(map(os.path.exists, abandoned)), "the sweep of temporary folders", PATIENCE_SECONDS)
    install.stop()
    assert working_in(install.folder) == []
    print(f"{time.monotonic() - began:.0f} s: seed {SEED}: {dict(sorted(totals.items()))}")
    assert "Traceback" not in install.log.read_text()
