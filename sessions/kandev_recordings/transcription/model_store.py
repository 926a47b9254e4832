"""Getting the Whisper model that KANDEV_WHISPER_MODEL names."""

import ctypes
import functools
import hashlib
import os
import shutil
from pathlib import Path

import ctranslate2
import psutil
from django.conf import settings
from faster_whisper import WhisperModel
from filelock import FileLock
from huggingface_hub import snapshot_download

from kandev_recordings.errors import ModelUnavailable
from kandev_recordings.revisions import REVISIONS
from kandev_recordings.transcription.conversion import WEIGHTS, convert

FILES = ["*config.json", "tokenizer.json", "vocabulary.*", "model.bin", *WEIGHTS]
MAX_THREADS = 8
CUBLAS = "libcublas.so.12"


def load_model(*, for_tracks: bool = False) -> WhisperModel:
    """Load the model on the device that KANDEV_WHISPER_DEVICE names. It stays in this process's memory."""
    # With 0, CTranslate2 goes by the variable.
    threads = 0 if "OMP_NUM_THREADS" in os.environ else min(psutil.cpu_count(logical=False) or 1, MAX_THREADS)
    # Decoding gains little from more threads, so a long track is quicker in two lanes that have half of them each.
    lanes = 2 if for_tracks and threads and threads % 2 == 0 and device() == "cpu" else 1
    try:
        return _load(settings.WHISPER_MODEL, threads // lanes, lanes)
    except Exception as error:
        raise ModelUnavailable.of(settings.WHISPER_MODEL, error) from error


@functools.lru_cache(maxsize=1)
def _load(name: str, threads: int, lanes: int) -> WhisperModel:
    folder = str(fetch_model(name))
    return WhisperModel(folder, device(), compute_type="int8", cpu_threads=threads, num_workers=lanes)


def device() -> str:
    """Choose the device.

    CTranslate2's "auto" takes any NVIDIA card, and fails at the first word if cuBLAS is missing.
    """
    if settings.WHISPER_DEVICE != "auto":
        return str(settings.WHISPER_DEVICE)
    try:
        return "cuda" if ctranslate2.get_cuda_device_count() and ctypes.CDLL(CUBLAS) else "cpu"
    except OSError:
        return "cpu"


def fetch_model(name: str) -> Path:
    """Return a folder that CTranslate2 can load, downloading the model and converting it once if needed."""
    source = Path(name).expanduser()
    if source.is_absolute() and not source.is_dir():
        raise FileNotFoundError("There is no such folder.")
    # A checkpoint that is trained again in place must be converted again.
    changed = [file.stat().st_mtime_ns for pattern in WEIGHTS for file in sorted(source.glob(pattern))]
    converted: Path = settings.HOME / "models" / hashlib.sha256(f"{name}{changed}".encode()).hexdigest()[:16]
    converted.parent.mkdir(exist_ok=True)
    with FileLock(converted.with_suffix(".lock")):
        if not converted.is_dir():
            if not source.is_dir():
                source = Path(snapshot_download(name, revision=REVISIONS.get(name), allow_patterns=FILES))
            if (source / "model.bin").exists():
                return source
            draft = converted.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            convert(source, draft)
            draft.rename(converted)
    return converted
