"""Telling voices apart: `python -m tests.benchmarks.voices {errors,time,memory} FOLDER`.

FOLDER holds FLAC files and their speakers' turns in labels.rttm. `errors` needs pyannote.metrics.

`counts {tuning,held-out} [SHARE]` counts the voices in the conversations of dialogues.py, and `long` in long ones.
"""

import collections
import dataclasses
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

import numpy as np  # noqa: E402
from django.conf import settings  # noqa: E402

from kandev.accounts.people import create_account  # noqa: E402
from kandev.core.schema import migrate  # noqa: E402
from kandev_recordings.intake.imports import Details, import_file  # noqa: E402
from kandev_recordings.models import Job  # noqa: E402
from kandev_recordings.storage.media import RATE, Decoder  # noqa: E402
from kandev_recordings.transcription import jobs, transcriber  # noqa: E402
from kandev_recordings.voices.diarisation import FRAME, HOP, find_turns, listen  # noqa: E402
from kandev_recordings.voices.networks import Networks  # noqa: E402
from kandev_sessions.models import Speaker  # noqa: E402
from tests.benchmarks.dialogues import LINES, dialogue, long_dialogue  # noqa: E402
from tests.support.transcriber import finish_words  # noqa: E402
from tests.support.voice_model import voice_model  # noqa: E402

settings.VOICE_MODEL = os.environ.get("KANDEV_VOICE_MODEL") or voice_model()


def sounds_in(folder):
    sounds = {}
    for path in sorted(Path(folder).glob("*.flac")):
        with path.open("rb") as file:
            sounds[path.stem] = np.concatenate([samples for _, samples in Decoder(file)])
    return sounds


def hear(networks, sound):
    return find_turns(listen(networks, [(0, sound)], lambda seconds: None), None)


def counts(split, share="/usr/share"):
    networks, tally = Networks(), collections.defaultdict(list)
    for number in range(120):
        talk = dialogue(share, split, number)
        (turns, alternative), people = hear(networks, talk.sound), len(talk.speakers)
        right = len({turn.voice for turn in turns}) == people
        for row in ("all", talk.line, f"{people} speaking", "doubted" if alternative else "not doubted"):
            tally[row].append(right)
        if not right:
            tally["wrong, and the offered number was right"].append(alternative == people)
    for row, results in sorted(tally.items()):
        print(f"{row}: {sum(results)} of {len(results)}")


def long(split, share="/usr/share"):
    networks, pieces = Networks(), collections.defaultdict(lambda: collections.defaultdict(list))
    for people in (1, 2):
        turns, _ = hear(networks, long_dialogue(share, split, people).sound)
        print(f"20 minutes, {people} speaking: {len({turn.voice for turn in turns})} found", flush=True)
    for number in range(120):
        talk = dialogue(share, split, number)
        for one in listen(networks, [(0, talk.sound)], lambda seconds: None):
            start, end = (one.frames[[0, -1]].astype(int) + one.window * HOP) * FRAME / RATE
            _, _, who = max(talk.turns, key=lambda turn: min(end, turn[1]) - max(start, turn[0]))
            pieces[talk.line][talk.speakers[who]].append(dataclasses.replace(one, window=one.window + 40 * number))
    count_joined(pieces)


def count_joined(pieces):
    """Count the voices in all that one to six speakers said on one line, in all the short conversations."""
    random = np.random.default_rng(0)
    for line, people in itertools.product(LINES, range(1, 7)):
        chosen = random.choice(sorted(pieces[line]), people, replace=False)
        heard = sorted((one for speaker in chosen for one in pieces[line][speaker]), key=lambda one: one.window)
        turns, alternative = find_turns(heard, None)
        minutes, found = sum(turn.end - turn.start for turn in turns) / 60, len({turn.voice for turn in turns})
        print(f"{minutes:.0f} minutes, {line}, {people} speaking: {found} found, {alternative} offered", flush=True)


def errors(folder):
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.database.util import load_rttm
    from pyannote.metrics.diarization import DiarizationErrorRate

    labels, networks = load_rttm(Path(folder, "labels.rttm")), Networks()
    told, as_one = (DiarizationErrorRate(collar=0.25, skip_overlap=True) for _ in range(2))
    for name, sound in sounds_in(folder).items():
        found, whole = Annotation(), Timeline([Segment(0, len(sound) / RATE)])
        for turn in hear(networks, sound)[0]:
            found[Segment(turn.start, turn.end)] = turn.voice
        as_one(labels[name], found.rename_labels(dict.fromkeys(found.labels(), 0)), uem=whole)
        rate = told(labels[name], found, uem=whole)
        print(f"{name}: {rate:.1%}, {len(found.labels())} of {len(labels[name].labels())} voices", flush=True)
    shares = (f"{part} {told[part] / told['total']:.1%}" for part in ("missed detection", "false alarm", "confusion"))
    print(f"diarisation error {abs(told):.1%}:", ", ".join(shares))
    print(f"confusion is {told['confusion'] / as_one['confusion']:.2f} times that of one speaker for all")


def timing(folder):
    from kandev_recordings.transcription.model_store import load_model
    from kandev_recordings.transcription.whisper import transcribe

    settings.WHISPER_MODEL = "openai/whisper-small"
    blocks, model, networks = [(0, np.concatenate(list(sounds_in(folder).values())))], load_model(), Networks()
    start = time.process_time()
    list(transcribe(model, blocks))
    middle = time.process_time()
    hear(networks, blocks[0][1])
    words, voices = middle - start, time.process_time() - middle
    print(f"voices {voices:.1f} s, whisper-small {words:.1f} s, {voices / words:.2f} times")


def memory(folder, speech_share="0.1"):
    from tests.support.audio import encode, silence

    def blocks(minutes):
        length = 0
        for sound in itertools.cycle(sounds_in(folder).values()):
            if length >= minutes * 60 * RATE:
                return
            pause = silence(len(sound) / RATE * (1 / float(speech_share) - 1))
            length += len(sound) + len(pause)
            yield from filter(len, ((sound * 32767).astype(np.int16), pause))

    peaks = []
    for minutes in (24, 240):
        with tempfile.NamedTemporaryFile() as file:
            encode(blocks(minutes), container="flac", codec="flac", file=file.file)
            file.flush()
            peak, voices = subprocess.check_output([sys.executable, "-m", __spec__.name, "job", file.name]).split()
        peaks.append(int(peak) / 1024)
        print(f"{minutes} minutes: peak {peaks[-1]:.0f} MiB, {int(voices)} voices", flush=True)
    print(f"{peaks[1] / peaks[0]:.2f} times")


def job(path):
    """The whole job, from encrypted storage to rows. Whisper is not loaded, since its size would hide any growth."""
    migrate()
    with Path(path).open("rb") as file:
        session = import_file(create_account("maker", None, admin=False), file, "track", Details())
    sentences = [(at, at + 5, "a dozen words " * 4) for at in range(0, int(session.duration_seconds), 5)]
    finish_words(jobs.claim("benchmark"), sentences, session.duration_seconds)
    transcriber.run_job(jobs.claim("benchmark"), None)
    assert not Job.objects.exists()
    print(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1], Speaker.objects.count())


if __name__ == "__main__":
    commands = {"counts": counts, "long": long, "errors": errors, "time": timing, "memory": memory, "job": job}
    commands[sys.argv[1]](*sys.argv[2:])
