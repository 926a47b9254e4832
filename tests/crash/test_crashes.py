"""Kills a busy server at random moments. CRASH_KILLS and CRASH_SEED choose the run, and `-s` shows its totals."""

import collections
import contextlib
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import psutil

from kandev.core import scratch
from tests.crash.git_loads import Landings, Merges, PullRequests, Restores
from tests.crash.loads import PATIENCE_SECONDS, Limits, Prompts, Schedules, Titles
from tests.crash.recording_loads import Minutes, Tracks
from tests.support import audio
from tests.support.project import Project
from tests.support.waiting import wait_for

# On each of the two databases.
KILLS = int(os.environ.get("CRASH_KILLS", 10))
SEED = int(os.environ.get("CRASH_SEED", 1))


class Killer:
    def __init__(self, project, tracks, git_loads, random):
        self.server, self.tracks, self.git_loads, self.random = project.server, tracks, git_loads, random
        self.log = project.script / "agent.jsonl"
        self.start_seconds, self.turns = 1, itertools.count()

    def wait_for_a_moment(self, began):
        moments = [self.while_starting, self.while_recovering, self.while_prompting, self.while_transcribing]
        [moment] = self.random.choices([*moments, self.while_git_writes], [15, 20, 45, 5, 15])
        moment(began)
        return moment.__name__.replace("_", " ")

    def while_starting(self, began):
        time.sleep(self.random.uniform(0, self.start_seconds))

    def while_recovering(self, began):
        wait_for(self.server.answers, "the server to start", PATIENCE_SECONDS)
        self.start_seconds = time.monotonic() - began
        time.sleep(self.random.uniform(0, 0.5))

    def while_prompting(self, began):
        self.while_recovering(began)
        seen, wanted = self.log.stat().st_size, self.random.randint(1, 6)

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

    def while_transcribing(self, began):
        """Once one track is done, the model is loaded and at work on the next."""
        done = self.tracks.done
        self.while_prompting(began)
        wait_for(lambda: self.tracks.done > done, "a track to be transcribed", PATIENCE_SECONDS)

    def while_git_writes(self, began):
        self.while_recovering(began)
        load = self.git_loads[next(self.turns) % len(self.git_loads)]
        wait_for(lambda: not load.is_writing(), "the last one to be settled", PATIENCE_SECONDS)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not load.is_writing():
            assert time.monotonic() < deadline, "git wrote nothing"
            time.sleep(0.001)

    def kill(self):
        """The server alone, as the kernel does when memory runs out, or all of its processes, as systemd does."""
        family = self.server.family()
        self.server.crash()
        if self.random.random() < 0.3:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def working_in(folder):
    return [process for process in psutil.process_iter(["cwd"]) if (process.info["cwd"] or "").startswith(f"{folder}")]


def test_nothing_is_lost_doubled_reordered_or_left_behind(install):
    install.env["KANDEV_WHISPER_MODEL"] = audio.whisper_folder()
    (temporary := install.folder / "tmp").mkdir()
    install.env["TMPDIR"] = str(temporary)
    project, totals = Project(install.start()), collections.Counter()
    tracks = Tracks(project, Random(f"{SEED} tracks"))
    loads = [Prompts(project, Random(f"{SEED} {name}"), name, merging=name == "c") for name in "abc"]
    git_loads = [Merges(project, Random(f"{SEED} merges")), Restores(project, Random(f"{SEED} restores"))]
    loads += [
        Titles(project, Random(f"{SEED} titles")),
        tracks,
        *git_loads,
        Minutes(project, Random(f"{SEED} minutes")),
    ]
    loads += [PullRequests(project, Random(f"{SEED} pull requests")), Limits(project, Random(f"{SEED} limits"))]
    loads.append(Schedules(project, Random(SEED), count=KILLS // 2))
    loads.append(Landings(project, Random(f"{SEED} landings")))
    killer = Killer(project, tracks, git_loads, Random(SEED))

    with ThreadPoolExecutor(len(loads)) as pool:
        running = [pool.submit(load.run) for load in loads]
        try:
            for kill in range(1, KILLS + 1):
                moment = killer.wait_for_a_moment(time.monotonic())
                killer.kill()
                abandoned = list(temporary.glob(f"{scratch.PREFIX}*"))
                install.spawn("serve", "--port", str(install.port))
                totals[f"kills {moment}"] += 1
                print(f"kill {kill} of {KILLS}, {moment}", flush=True)
                if any(load.done() for load in running):
                    break
        finally:
            for load in loads:
                load.over.set()
        for load in running:
            load.result()

    wait_for(install.answers, "the last start", PATIENCE_SECONDS)
    for load in loads:
        totals.update(load.check())
    wait_for(lambda: not any(map(os.path.exists, abandoned)), "the sweep of temporary folders", PATIENCE_SECONDS)
    install.stop()
    assert working_in(install.folder) == []
    print(f"seed {SEED}: {dict(sorted(totals.items()))}")
    assert "Traceback" not in install.log.read_text()
