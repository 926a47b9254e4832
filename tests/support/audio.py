"""Real speech for tests, and files made from it. The clips come from Debian's pocketsphinx-testdata."""

import functools
import io
import re
import wave
import zipfile
from pathlib import Path

import av
import numpy as np

from kandev_recordings.transcription.model_store import fetch_model
from tests.support.machine import missing

RATE = 16_000
DATA = Path("/usr/share/pocketsphinx/test/data")


@functools.cache
def clips(folder="librivox"):
    """(samples, text) pairs: five of a novel read aloud in "librivox", five of playing cards in "cards"."""
    if not DATA.is_dir():
        missing("pocketsphinx-testdata")
    found = []
    for text, name in re.findall(r"<s> (.*?) +</s> \((.*)\)", next((DATA / folder).glob("*transcription")).read_text()):
        with wave.open(str(DATA / folder / f"{name}.wav")) as file:
            found.append((np.frombuffer(file.readframes(file.getnframes()), np.int16), text))
    return found


@functools.cache
def whisper_folder():
    """The tests' model, converted once, so that each server need not do it again."""
    return str(fetch_model("openai/whisper-tiny"))


def two_speakers():
    """A Craig archive in which the chair speaks at 1 s and 14 s, and a guest at 7 s and 22 s."""
    novel, cards = clips(), clips("cards")
    info = "Channel:\tstandup (5)\nStart time:\t2026-08-21T12:00:00.000Z\n\nTracks:\n\tchair#0 (100)\n\tguest#0 (200)\n"
    chair, guest = track(27, (1, novel[1][0]), (14, novel[4][0])), track(27, (7, cards[4][0]), (22, cards[1][0]))
    return zipped(
        {"1-chair.flac": flac(chair), "2-guest.flac": flac(guest, rate=48_000, layout="stereo"), "info.txt": info}
    )


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.int16)


def tone(seconds):
    return (8000 * np.sin(np.arange(round(seconds * RATE)) * 0.2)).astype(np.int16)


def track(seconds, *placed):
    """Silence, with each (second, samples) pair laid into it."""
    samples = silence(seconds)
    for second, clip in placed:
        samples[round(second * RATE) :][: len(clip)] = clip
    return samples


def encode(sound, container="wav", codec="pcm_s16le", rate=RATE, layout="mono", file=None, **options):
    """`sound` is samples, or an iterator over blocks of them."""
    file = file or io.BytesIO()
    with av.open(file, "w", container, options=options) as output:
        stream, position = output.add_stream(codec, rate, layout=layout), 0
        for block in [sound] if isinstance(sound, np.ndarray) else sound:
            frame = av.AudioFrame.from_ndarray(block[None], "s16", "mono")
            frame.sample_rate, frame.pts = RATE, position
            position += len(block)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue() if isinstance(file, io.BytesIO) else file


def flac(samples, **options):
    return encode(samples, container="flac", codec="flac", **options)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def words(text):
    numbers = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    spelled = {"mr": "mister"} | {str(number): name for number, name in enumerate(numbers)}
    return [spelled.get(word, word) for word in re.findall(r"[a-z0-9']+", text.lower())]


def word_error_rate(truth, heard):
    truth, heard = words(truth), words(heard)
    row = list(range(len(heard) + 1))
    for n, expected in enumerate(truth, 1):
        above, row = row, [n]
        for m, word in enumerate(heard):
            row.append(min(above[m] + (word != expected), above[m + 1] + 1, row[m] + 1))
    return row[-1] / len(truth)


@functools.cache
def prompt(name, voice="en_US_f_Allison"):
    """One of Debian's Asterisk prompts."""
    path = Path("/usr/share/asterisk/sounds", voice, f"{name}.g722")
    if not path.exists():
        missing(f"asterisk-core-sounds-{voice[:2]}-g722")
    with av.open(path, format="g722") as sound:
        return np.concatenate([frame.to_ndarray()[0] for frame in sound.decode(audio=0)])


def dialogue():
    """One track, on which a man reads from a novel, a woman answers at once, and the man goes on."""
    return flac(
        np.concatenate(
            [clips()[1][0], clips()[4][0], prompt("conf-onlyperson"), prompt("vm-nobodyavail"), clips()[2][0]]
        )
    )
