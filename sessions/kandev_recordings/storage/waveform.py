"""A track's waveform. It needs the `audio` extra, so import it where it is used."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from kandev_recordings.errors import Unusable
from kandev_recordings.models import Audio
from kandev_recordings.storage import blobs
from kandev_recordings.storage.media import RATE, Decoder, Samples, get_or_create_joins

COLUMNS = 1000
# Below this a track is drawn as the near silence that it is, and not stretched to the full height.
QUIET = 0.02


class Peaks:
    """Records the loudest sample of each column while the audio is decoded."""

    def __init__(self, seconds: float | None) -> None:
        self.width = max(1.0, (seconds or 0) * RATE / COLUMNS)
        self.loudest = np.zeros(COLUMNS, np.float32)

    def passing(self, blocks: Iterable[tuple[int, Samples]]) -> Iterator[tuple[int, Samples]]:
        for at, samples in blocks:
            for column in range(int(at / self.width), min(COLUMNS, int((at + len(samples)) / self.width) + 1)):
                own = samples[max(0, round(column * self.width) - at) : max(0, round((column + 1) * self.width) - at)]
                self.loudest[column] = np.abs(own).max(initial=self.loudest[column])
            yield at, samples

    def heights(self) -> list[int]:
        # One slammed door should not flatten the rest.
        full = max(QUIET, float(np.quantile(self.loudest, 0.99)))
        return [round(100 * min(1, peak / full)) for peak in self.loudest.tolist()]


def save_waveform(audio: Audio) -> list[int]:
    """Compute and save the waveform of a track that has none yet. Transcription normally saves one."""
    peaks = Peaks(audio.seconds)
    with contextlib.suppress(Unusable):
        for _block in peaks.passing(Decoder(blobs.open_blob(audio.blob), joins=get_or_create_joins(audio))):
            pass
    Audio.objects.filter(blob=audio.blob).update(peaks=peaks.heights())
    return peaks.heights()
