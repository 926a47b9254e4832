"""Seeded conversations of real voices, for counting them. The speech comes from these Debian packages:

asterisk-core-sounds-{en,fr,it,ru}-g722, asterisk-prompt-{es-co,fr-armelle,it-menardi-wav}, fillets-ng-data-{cs,nl} and
ktuberling-data.
"""

import functools
import io
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from kandev_recordings.storage.media import RATE, Decoder
from tests.support.audio import encode

# No speaker is in both. Only "tuning" may be looked at while the method or its constants are chosen.
SPEAKERS = {
    "tuning": [
        "asterisk/sounds/en_US_f_Allison/*.g722",
        "asterisk/sounds/it_IT_m_Carlo/*.g722",
        "asterisk/sounds/it_IT_f_Menardi/*.wav",
        "asterisk/sounds/es/*.gsm",
        "games/fillets-ng/sound/*/cs/*-m-*.ogg",
        "games/fillets-ng/sound/*/cs/*-v-*.ogg",
        "ktuberling/sounds/de/*.ogg",
        "ktuberling/sounds/en/*.ogg",
        "ktuberling/sounds/sl/*.ogg",
    ],
    "held-out": [
        "asterisk/sounds/fr_CA_f_June/*.g722",
        "asterisk/sounds/ru_RU_f_IvrvoiceRU/*.g722",
        "asterisk/sounds/fr/*.gsm",
        "games/fillets-ng/sound/*/nl/*-m-*.ogg",
        "games/fillets-ng/sound/*/nl/*-v-*.ogg",
        "ktuberling/sounds/el/*.ogg",
        "ktuberling/sounds/gl/*.ogg",
        "ktuberling/sounds/wa/*.ogg",
    ],
}
NOT_SPEECH = ("beep", "tone", "monkeys")
COUNTS, LINES, SECONDS = (1, 2, 3, 1, 2, 4, 2, 5), ("wideband", "telephone", "room"), (30, 45, 60, 30, 120)


@dataclass(frozen=True)
class Dialogue:
    speakers: list[str]
    line: str
    sound: np.ndarray
    # (start, end, the speaker's place in `speakers`)
    turns: list[tuple[float, float, int]]


def dialogue(share, split, number):
    """Build one conversation. `share` is /usr/share, or its like where the packages were unpacked."""
    random = np.random.default_rng([list(SPEAKERS).index(split), number])
    count, line, seconds = (choices[number % len(choices)] for choices in (COUNTS, LINES, SECONDS))
    speakers = [str(one) for one in random.choice(SPEAKERS[split], count, replace=False)]
    return _build(share, speakers, line, seconds, random)


def long_dialogue(share, split, count):
    """Build 20 minutes of one or two Fish Fillets actors, who have enough lines to repeat none."""
    speakers = [pattern for pattern in SPEAKERS[split] if "fillets" in pattern][:count]
    random = np.random.default_rng([list(SPEAKERS).index(split), count, 20])
    return _build(share, speakers, LINES[count - 1], 20 * 60, random)


def _build(share, speakers, line, seconds, random):
    count, clips = len(speakers), [_clips(share, pattern, random) for pattern in speakers]
    talkative, pieces, turns, at = random.uniform(1, 4, count), [], [], 0
    while at < seconds * RATE or len(turns) < 2 * count:
        # Everybody speaks twice, and then some more than others.
        who = len(turns) % count if len(turns) < 2 * count else random.choice(count, p=talkative / talkative.sum())
        start, wanted = at, random.uniform(1.5, 6) * RATE
        while at - start < wanted:
            pieces.append(next(clips[who]) * random.uniform(0.7, 1.3))
            at += len(pieces[-1])
        turns.append((start / RATE, at / RATE, int(who)))
        pieces.append(np.zeros(round(random.uniform(0.05, 0.6) * RATE)))
        at += len(pieces[-1])
    return Dialogue(speakers, line, _through(line, np.concatenate(pieces), random), turns)


@functools.cache
def _files(share, pattern):
    return sorted(path for path in Path(share).glob(pattern) if not any(word in path.name for word in NOT_SPEECH))


def _clips(share, pattern, random):
    """Yield a speaker's clips in a random order, at one loudness, without the silence around them."""
    files = _files(share, pattern)
    while True:
        for path in (files[n] for n in random.permutation(len(files))):
            resampler = av.AudioResampler("flt", "mono", RATE)
            with av.open(path, format={".g722": "g722", ".gsm": "gsm"}.get(path.suffix)) as file:
                frames = [out.to_ndarray()[0] for frame in file.decode(audio=0) for out in resampler.resample(frame)]
            samples = np.concatenate([np.zeros(1), *frames])[: 8 * RATE]
            loud = np.flatnonzero(np.abs(samples) > 0.03 * np.abs(samples).max())
            if len(loud) > RATE // 20:
                samples = samples[max(0, loud[0] - 400) : loud[-1] + 800]
                yield 0.05 * samples / samples.std()


def _through(line, sound, random):
    """Send everybody through one line, so that their microphones tell less about who speaks."""
    size = 1 << (len(sound) + RATE).bit_length()
    spectrum, hertz = np.fft.rfft(sound, size), np.fft.rfftfreq(size, 1 / RATE)
    if line == "room":
        echo = 0.025 * random.normal(size=RATE // 2) * np.exp(-np.arange(RATE // 2) / (0.06 * RATE))
        spectrum *= 1 + np.fft.rfft(echo, size)
    if line == "telephone":
        spectrum *= (hertz > 300) & (hertz < 3400)
    sound = np.fft.irfft(spectrum)[: len(sound)] + random.normal(0, 0.003 if line == "room" else 0.001, len(sound))
    if line == "telephone":
        coded = encode((sound.clip(-1, 1) * 32767).astype(np.int16), codec="pcm_mulaw", rate=8000)
        sound = np.concatenate([samples for _, samples in Decoder(io.BytesIO(coded))])
    return sound.astype(np.float32)
