"""Word errors in English and French, detected by Whisper: `python -m tests.benchmarks.languages [MODEL]`.

The speech is Debian's asterisk-core-sounds-en-g722 and -fr-g722, read by Allison Smith and June Wallack (CC BY-SA 3.0).
"""

import gzip
import os
import re
import sys
import unicodedata
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

import numpy as np  # noqa: E402
from django.conf import settings  # noqa: E402

from kandev_recordings.transcription.model_store import load_model  # noqa: E402
from kandev_recordings.transcription.whisper import transcribe  # noqa: E402
from tests.support.audio import RATE, prompt, silence, word_error_rate, words  # noqa: E402

PROMPTS = 24


def bare(text):
    """The French script leaves out some accents."""
    return unicodedata.normalize("NFD", text.replace("’", "'")).encode("ascii", "ignore").decode()


def main(model="openai/whisper-small"):
    settings.WHISPER_MODEL = model
    for voice in ("en_US_f_Allison", "fr_CA_f_June"):
        code = voice[:2]
        script = gzip.decompress(
            Path(f"/usr/share/doc/asterisk-core-sounds-{code}/core-sounds-{code}.txt.gz").read_bytes()
        )
        # Without stage directions, and without numbers, which have many spellings.
        lines = re.findall(r"^([\w/-]+): ([^\d\[(<\n]*)$", script.decode(), re.MULTILINE)
        recorded = [line for line in lines if Path("/usr/share/asterisk/sounds", voice, f"{line[0]}.g722").exists()]
        usable = [(name, text) for name, text in recorded if 6 <= len(text.split()) <= 20]
        chosen = np.random.default_rng(1).permutation(usable)[:PROMPTS]
        sound = np.concatenate([part for name, _ in chosen for part in (prompt(name, voice), silence(0.5))])
        steps = list(transcribe(load_model(), [(0, sound.astype(np.float32) / 2**15)]))
        truth = bare(" ".join(text for _, text in chosen))
        rate = word_error_rate(truth, bare(" ".join(one.text for step in steps for one in step.sentences)))
        print(f"{code}, heard as {steps[-1].language}: {rate:.1%} of {len(words(truth))} words, {len(sound) // RATE} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
