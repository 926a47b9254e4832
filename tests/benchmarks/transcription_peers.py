"""Kandev's transcriber beside the fastest peers: `python -m tests.benchmarks.transcription_peers`.

Each side is a process of its own on all cores, with whisper-small and its own defaults, and is timed from opening the
file to the last word. For whisper.cpp, install conda-forge's package into .tools/whisper.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from faster_whisper import BatchedInferencePipeline
from huggingface_hub import snapshot_download

from tests.benchmarks import transcription
from tests.support import ggml
from tests.support.audio import word_error_rate

MODEL = "openai/whisper-small"
WHISPER_CPP = Path(__file__).parents[2] / ".tools/whisper/bin/whisper-cli"
TRACKS = {"8 minutes of dense speech": (8, 0.9), "30 minutes, nine-tenths silence": (30, 0.1)}


def batched(model, path):
    start = time.perf_counter()
    text = " ".join(segment.text for segment in BatchedInferencePipeline(model).transcribe(path)[0])
    return time.perf_counter() - start, text


def run_side(side, folder, path):
    del os.environ["OMP_NUM_THREADS"]
    transcription.settings.WHISPER_MODEL = folder
    model = transcription.load_model(for_tracks=side == "kandev")
    result = batched(model, path) if side == "batched" else transcription.kandev(model, path, time.perf_counter)
    print(f"{side}: peak {transcription.peak_kib() // 1024} MiB", file=sys.stderr)
    print(json.dumps(result))


def in_python(side, folder, path):
    env = os.environ | {"OMP_NUM_THREADS": str(os.cpu_count())}
    return json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, side, folder, path], env=env))


def whisper_cpp(scratch):
    """On one window of speech. conda-forge's build uses no AVX, and would take many minutes over a track."""
    clip, weights = scratch / "clip.flac", scratch / "ggml.bin"
    ggml.convert(Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])), weights)
    truth = transcription.make(clip, 0.3, 0.9)
    command = [WHISPER_CPP, "--model", weights, "--threads", str(os.cpu_count()), clip]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    total, load = (float(re.search(rf"{name} time = *([\d.]+)", done.stderr)[1]) for name in ("total", "load"))
    return clip, truth, ((total - load) / 1000, re.sub(r"\[.*?\]", "", done.stdout))


def report(name, truth, runs):
    for side, (seconds, text) in runs.items():
        print(
            f"{name}, {side}: {seconds:.1f} s (Kandev takes {runs['kandev'][0] / seconds:.2f} times that),",
            f"{word_error_rate(truth, text):.1%} errors in {len(truth.split())} words",
            flush=True,
        )


def compare():
    folder = str(transcription.fetch_model(MODEL))
    with tempfile.TemporaryDirectory() as scratch:
        track = Path(scratch, "track.flac")
        for name, (minutes, share) in TRACKS.items():
            truth = transcription.make(track, minutes, share)
            report(name, truth, {side: in_python(side, folder, track) for side in ("kandev", "batched")})
        clip, truth, theirs = whisper_cpp(Path(scratch))
        report("One window", truth, {"kandev": in_python("kandev", folder, clip), "whisper.cpp": theirs})


if __name__ == "__main__":
    (run_side if sys.argv[1:] else compare)(*sys.argv[1:])
