"""Kandev's transcriber beside plain faster-whisper with VAD: `python -m tests.benchmarks.transcription [MODEL]`.

Each run is a process of its own on one thread, and is charged its CPU time from opening the file to the last word.
Kandev's side is a whole job: it reads encrypted storage and writes to the database.
The speech is Debian's asterisk-core-sounds-en-g722, read by Allison Smith (CC BY-SA 3.0).
"""

import gzip
import itertools
import json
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

import av  # noqa: E402
import numpy as np  # noqa: E402
from django.conf import settings  # noqa: E402

from kandev.accounts.people import create_account  # noqa: E402
from kandev.core.schema import migrate  # noqa: E402
from kandev_recordings.intake.imports import Details, import_file  # noqa: E402
from kandev_recordings.transcription.model_store import fetch_model, load_model  # noqa: E402
from kandev_recordings.transcription.transcriber import work_until_idle  # noqa: E402
from kandev_sessions.models import Segment  # noqa: E402
from tests.support.audio import RATE, encode, silence, word_error_rate  # noqa: E402

SOUNDS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
SCRIPT = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")


def utterances():
    """(text, file) pairs. Left out: short ones, stage directions, and long numbers, which have many spellings."""
    lines = re.findall(r"^([\w/-]+): (.*)", gzip.decompress(SCRIPT.read_bytes()).decode(), re.MULTILINE)
    files = {text: SOUNDS / f"{name}.g722" for name, text in lines if not re.search(r"[\[(<]|\d\d", text)}
    return [(text, file) for text, file in files.items() if len(text.split()) > 5 and file.exists()]


def make(path, minutes, speech_share):
    """Write a track of utterances in a seeded order, with silence between them, and return its text."""
    everything, said = utterances(), []
    np.random.default_rng(int(minutes)).shuffle(everything)

    def blocks():
        length = 0
        for text, file in itertools.cycle(everything):
            if length >= minutes * 60 * RATE:
                return
            with av.open(file, format="g722") as sound:
                samples = np.concatenate([frame.to_ndarray()[0] for frame in sound.decode(audio=0)])
            said.append(text)
            pause = silence(len(samples) / RATE * (1 / speech_share - 1))
            length += len(samples) + len(pause)
            yield from (samples, pause)

    with path.open("wb") as file:
        encode(blocks(), container="flac", codec="flac", file=file)
    return " ".join(said)


def plain(model, path):
    start = time.process_time()
    text = " ".join(segment.text for segment in model.transcribe(path, vad_filter=True)[0])
    return time.process_time() - start, text


def kandev(model, path, clock=time.process_time):
    migrate()
    with Path(path).open("rb") as file:
        import_file(create_account("maker", None, admin=False), file, "track", Details(voices=1))
    start = clock()
    work_until_idle("benchmark", 0)
    return clock() - start, " ".join(Segment.objects.order_by("start").values_list("text", flat=True))


def run_side(side, folder, path):
    settings.WHISPER_MODEL = folder
    seconds, text = {"plain": plain, "kandev": kandev}[side](load_model(), path)
    print(json.dumps({"seconds": seconds, "text": text, "peak": peak_kib()}))


def peak_kib():
    # Not getrusage, whose peak is inherited from the parent.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def together(folder, *runs):
    """At the same time, so that both meet the same load."""
    command = [sys.executable, "-m", __spec__.name]
    started = [subprocess.Popen([*command, side, folder, path], stdout=subprocess.PIPE) for side, path in runs]
    return [json.loads(process.communicate()[0]) for process in started]


def compare(model="openai/whisper-tiny"):
    if not SOUNDS.is_dir():
        sys.exit("Install Debian's asterisk-core-sounds-en-g722.")
    folder = str(fetch_model(model))
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short"), Path(scratch, "long")
        for name, minutes, share in (("dense speech", 8, 0.9), ("nine-tenths silence", 60, 0.1)):
            truth = make(short, minutes, share)
            sides = ("kandev", "plain")
            runs = together(folder, *((side, short) for side in sides))
            for side, run in zip(sides, runs, strict=True):
                ratio, errors = run["seconds"] / runs[-1]["seconds"], word_error_rate(truth, run["text"])
                print(
                    f"{minutes} minutes, {name}, {side}: {run['seconds']:.1f} s ({ratio:.2f} times plain),",
                    f"{errors:.1%} errors in {len(truth.split())} words, peak {run['peak'] // 1024} MiB",
                    flush=True,
                )
        make(short, 24, 0.1)
        make(long, 240, 0.1)
        small, large = (side["peak"] / 1024 for side in together(folder, ("kandev", short), ("kandev", long)))
        print(f"peak memory: {large:.0f} MiB on 4 hours, {small:.0f} MiB on 24 minutes, {large / small:.2f} times")


if __name__ == "__main__":
    (run_side if len(sys.argv) == 4 else compare)(*sys.argv[1:])
