"""Probing and decoding audio and video files. It needs the `audio` extra, so import it where it is used."""

import contextlib
import io
import math
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from kandev_recordings.errors import Unusable
from kandev_recordings.limits import MAX_JOINS, MAX_SECONDS
from kandev_recordings.models import Audio, ImportedFile, Probe
from kandev_recordings.storage import blobs
from kandev_recordings.storage.joins import UNKNOWN_SIZE, Window, find_starts

RATE = 16_000
# Clocks in a file wobble by less than this. A longer jump is a pause that the recorder left out.
JITTER_SECONDS = 0.25
# After a seek, a codec needs a few frames before it sounds right.
WARM_UP_SECONDS = 0.5
# What a tagger may have put behind a WAV file's stated end.
TAG_BYTES = 2**16
BARE_STREAMS = {"aac", "ac3", "amr", "dts", "eac3", "loas"}
MP3_FRAME_BYTES = 2900
TS_PACKET_BYTES = 188
CONTENT_TYPES = {
    "aac": "audio/aac",
    "aiff": "audio/aiff",
    "amr": "audio/amr",
    "asf": "audio/x-ms-wma",
    "avi": "video/x-msvideo",
    "caf": "audio/x-caf",
    "flac": "audio/flac",
    "flv": "video/x-flv",
    "matroska": "audio/webm",
    "mov": "audio/mp4",
    "mp3": "audio/mpeg",
    "mpeg": "video/mpeg",
    "mpegts": "video/mp2t",
    "ogg": "audio/ogg",
    "wav": "audio/wav",
}

Samples = NDArray[np.float32]


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    # A playlist is media too. With no protocol allowed, it can name no other file and no URL.
    options = {"protocol_whitelist": "none"}
    if _wav_surplus(file) > TAG_BYTES:
        # Its recorder stopped before it had brought the header up to date.
        options["ignore_length"] = "1"
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=options, metadata_errors="ignore")
    except av.FFmpegError:
        raise Unusable(ImportedFile.Note.NOT_AUDIO) from None
    with container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise Unusable(ImportedFile.Note.NOT_AUDIO)
        yield container, container.streams.audio[0]


def probe(file: IO[bytes]) -> Probe:
    """Check that a file holds sound, and find where it really ends, without decoding it all."""
    starts = [0, *islice(_restarts(file) if _is_transport_stream(file) else find_starts(file), MAX_JOINS)]
    parts = [_probe_part(part) for part in _parts(file, starts)]
    if not (sound := [part for part in parts if part]):
        raise Unusable(ImportedFile.Note.NOT_AUDIO)
    *begins, seconds = (round(end, 3) for end in accumulate(part.seconds if part else 0 for part in parts))
    if seconds > MAX_SECONDS:
        raise Unusable(ImportedFile.Note.TOO_LONG)
    cut_short = any(not part or part.cut_short for part in parts)
    return replace(sound[0], seconds=seconds, cut_short=cut_short, joins=list(zip(starts[1:], begins, strict=True)))


def get_or_create_joins(audio: Audio) -> list[Any]:
    """Return a track's joins. If they are unknown, find and store them."""
    if audio.joins is None:
        audio.joins = []
        with contextlib.suppress(Unusable):
            audio.joins = probe(blobs.open_blob(audio.blob)).joins
        Audio.objects.filter(blob=audio.blob).update(joins=audio.joins)
    return list(audio.joins)


def _parts(file: IO[bytes], starts: list[int]) -> list[Any]:
    return [Window(file, start, end) for start, end in pairwise([*starts, file.seek(0, io.SEEK_END)])]


def _is_transport_stream(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(3 * TS_PACKET_BYTES)[::TS_PACKET_BYTES] == b"GGG"


def _restarts(file: IO[bytes]) -> Iterator[int]:
    """Yield where the clock of an MPEG-TS file starts over, since its parts have no header to be known by."""
    last = None
    with _opened(_parts(file, [0])[0]) as (container, stream), contextlib.suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.pts is not None and packet.time_base and packet.pos:
                moment = float(packet.pts * packet.time_base)
                # FFmpeg takes a long step back for the clock running over, and makes it a step of a day ahead.
                if last is not None and not last - JITTER_SECONDS < moment < last + 12 * 3600:
                    yield packet.pos
                last = moment


def _probe_part(file: IO[bytes]) -> Probe | None:
    try:
        with contextlib.closing(Decoder(file).frames()) as frames:
            next(frames)
    except (StopIteration, Unusable):
        return None
    with _opened(file) as (container, _):
        content_type = CONTENT_TYPES.get(container.format.name.partition(",")[0], "application/octet-stream")
        declared, streams = (container.duration or 0) / av.time_base, len(container.streams.audio)
        if not _states_length(container, file):
            declared = 0
    seconds = (declared > 10 and _last_moment(file, declared - 10)) or _last_moment(file, 0)
    return Probe(content_type, round(seconds, 3), seconds < declared - 1 or _wav_surplus(file) < 0, streams, [])


def _states_length(container: InputContainer, file: IO[bytes]) -> bool:
    """Check whether the file states its length. For a bare stream of frames, FFmpeg guesses from the first few."""
    if container.format.name != "mp3":
        return container.format.name not in BARE_STREAMS
    # An encoder that knew the length put it in a frame of its own, before the first that holds sound.
    first = next(container.demux()).pos or 0
    file.seek(max(0, first - MP3_FRAME_BYTES))
    return bool(re.search(rb"(Xing|Info)\0\0\0|VBRI\0", file.read(min(first, MP3_FRAME_BYTES))))


def _last_moment(file: IO[bytes], start: float) -> float:
    last = 0.0
    with _opened(file) as (container, _), contextlib.suppress(av.FFmpegError):
        zero = container.start_time or 0
        if start:
            container.seek(zero + int(start * av.time_base))
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                last = max(last, float((packet.pts + (packet.duration or 0)) * packet.time_base) - zero / av.time_base)
    return last


def _wav_surplus(file: IO[bytes]) -> int:
    """Count the bytes by which a WAV file is longer than its header says. FFmpeg silently takes the shorter length."""
    file.seek(0)
    head = file.read(12)
    stated = int.from_bytes(head[4:8], "little")
    states_size = head.startswith(b"RIFF") and head.endswith(b"WAVE") and stated < UNKNOWN_SIZE
    return file.seek(0, io.SEEK_END) - stated if states_size else 0


class Decoder:
    """Decodes a file to 16 kHz mono, a few seconds at a time, and notes its format. It begins at or before `start`."""

    def __init__(self, file: IO[bytes], start: float = 0, joins: Sequence[Sequence[Any]] = ()) -> None:
        self.file, self.start, self.joins = file, start, joins
        self.length = 0
        self.damaged = False
        # The original's, or None where its header does not say.
        self.sample_rate: int | None = None
        self.channels: int | None = None

    def __iter__(self) -> Iterator[tuple[int, Samples]]:
        """Yield blocks of samples, each with the number of its first one.

        Pauses that the file leaves out are skipped.
        """
        for moment, frames in self._runs():
            if moment > self.length / RATE + JITTER_SECONDS:
                self.length = round(moment * RATE)
            for frame in frames:
                samples = _mono(frame)
                yield self.length, samples
                self.length += len(samples)
            if self.length > MAX_SECONDS * RATE:
                raise Unusable(ImportedFile.Note.TOO_LONG)
        if not self.length and not self.start:
            raise Unusable(ImportedFile.Note.NOT_AUDIO)

    def _runs(self) -> Iterator[tuple[float, list[av.AudioFrame]]]:
        """Resample seconds of frames in one call, which is several times faster than one by one."""
        fifo, resampler, shape, start, end = av.AudioFifo(), _resampler(), None, 0.0, 0.0

        def drain(last: bool) -> list[av.AudioFrame]:
            frames = resampler.resample(fifo.read()) if fifo.samples else []
            return frames + resampler.resample(None) if last else frames

        for moment, frame in self.frames():
            # Joined files change their rate or channels midway.
            new_shape = frame.sample_rate, frame.layout.name, frame.format.name
            if new_shape != shape or moment > end + JITTER_SECONDS:
                yield start, drain(last=True)
                fifo, resampler, shape = av.AudioFifo(), _resampler(), new_shape
                start = end = max(moment, end)
            frame.pts = None
            fifo.write(frame)
            end += frame.samples / frame.sample_rate
            if fifo.samples > 5 * frame.sample_rate:
                yield start, drain(last=False)
        yield start, drain(last=True)

    def frames(self) -> Generator[tuple[float, av.AudioFrame], None, None]:
        """Yield decoded frames, not resampled, each with its time. What cannot be decoded is left out."""
        parts = _parts(self.file, [0, *(offset for offset, _second in self.joins)])
        spans = pairwise([0, *(second for _offset, second in self.joins), math.inf])
        for part, (begins, ends) in zip(parts, spans, strict=True):
            if ends > max(begins, self.start - WARM_UP_SECONDS):
                yield from self._frames_of(part, begins)

    def _frames_of(self, part: IO[bytes], begins: float) -> Iterator[tuple[float, av.AudioFrame]]:
        with _opened(part) as (container, stream):
            self.sample_rate, self.channels = stream.sample_rate or None, stream.channels or None
            zero = (container.start_time or 0) / av.time_base - begins
            try:
                if self.start - begins > 2 * WARM_UP_SECONDS:
                    container.seek(int((zero + self.start - WARM_UP_SECONDS) * av.time_base))
                for packet in container.demux(stream):
                    try:
                        yield from (((frame.time or 0) - zero, frame) for frame in packet.decode())
                    except av.FFmpegError:
                        self.damaged = True
            except av.FFmpegError:
                self.damaged = True


def _resampler() -> av.AudioResampler:
    return av.AudioResampler("flt", rate=RATE)


def _mono(frame: av.AudioFrame) -> Samples:
    """Mix to mono. FFmpeg's own mix drops the subwoofer's channel, where a field recorder has a microphone."""
    first, *others = np.nan_to_num(frame.to_ndarray().reshape(frame.samples, -1).T)
    mixed: Samples = first.copy()
    for channel in others:
        # A cable that is wired the wrong way round inverts one side, and their sum would be silence.
        opposed = (mixed * channel).sum() < -0.5 * np.sqrt(np.square(mixed).sum() * np.square(channel).sum())
        mixed += -channel if opposed else channel
    # Halfway between two sides that are the same and a voice on one of them alone.
    return mixed * np.float32(0.7) if others else mixed
