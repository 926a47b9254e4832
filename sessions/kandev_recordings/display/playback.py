"""Serving audio with Range, which Django's FileResponse lacks."""

import io
import re
from collections.abc import AsyncIterator
from typing import IO, Any

from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from kandev_recordings.errors import NoAudio
from kandev_recordings.extra import require_audio
from kandev_recordings.models import Audio
from kandev_recordings.storage import blobs
from kandev_sessions.exports import heading, offset
from kandev_sessions.models import Session, Track

# A longer range is answered in part, and players ask for the rest. Daphne would hold all of it in memory.
TRACK_ANSWER_BYTES = 8 * 2**20
# Half a minute, which is decoded while the listener waits.
MIX_ANSWER_BYTES = 2**20
# For the other types, it is their last word.
EXTENSIONS = {
    "application/octet-stream": "bin",
    "audio/mp4": "m4a",
    "audio/mpeg": "mp3",
    "video/mp2t": "ts",
    "video/x-msvideo": "avi",
}
RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII)


def play_track(request: HttpRequest, track: Track) -> HttpResponseBase:
    """Serve a track's audio as it was uploaded."""
    audio = Audio.objects.filter(track=track).select_related("blob").first()
    if audio is None:
        raise NoAudio
    content_type = audio.content_type or "application/octet-stream"
    response = _ranged(request, blobs.open_blob(audio.blob), content_type, TRACK_ANSWER_BYTES)
    name = slugify(f"{heading(track.session)[:60]} {track.display_name[:40]}", allow_unicode=True) or "audio"
    extension = EXTENSIONS.get(content_type) or re.sub(r".*[-/]", "", content_type)
    response["Content-Disposition"] = content_disposition_header(False, f"{name}.{extension}") or ""
    return response


def get_or_create_waveform(track: Track) -> list[int]:
    audio = Audio.objects.filter(track=track).exclude(seconds=None).select_related("blob").first()
    if audio is None:
        raise NoAudio
    if audio.peaks is not None:
        return list(audio.peaks)
    require_audio()
    from kandev_recordings.storage.waveform import save_waveform

    return save_waveform(audio)


def play_mix(request: HttpRequest, session: Session, muted: list[str]) -> HttpResponseBase:
    all_audio = list(Audio.objects.filter(track__session=session).select_related("blob", "track"))
    if not all_audio or session.duration_seconds is None:
        raise NoAudio
    require_audio()
    from kandev_recordings.display.mix import Mix, Part
    from kandev_recordings.storage.media import get_or_create_joins

    parts = []
    for one in all_audio:
        if one.track.speaker_id not in muted:
            start, joins = offset(session, one.track.started_at), get_or_create_joins(one)
            parts.append(Part(blobs.open_blob(one.blob), start, start + (one.seconds or 0), joins))
    mix: Any = Mix(parts, session.duration_seconds)
    return _ranged(request, mix, "audio/wav", MIX_ANSWER_BYTES)


def wanted_range(header: str, size: int) -> range | None:
    """Parse a Range header.

    Return None if there is none, or HTTP lets a server ignore it. An empty range cannot be satisfied.
    """
    match = RANGE.fullmatch(header.strip())
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return range(max(0, size - int(last)), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _ranged(request: HttpRequest, file: IO[bytes], content_type: str, most: int) -> HttpResponseBase:
    size, headers = file.seek(0, io.SEEK_END), {"Accept-Ranges": "bytes"}
    wanted = wanted_range(request.headers.get("Range", ""), size)
    if wanted is not None and not wanted:
        return HttpResponse(status=416, headers=headers | {"Content-Range": f"bytes */{size}"})
    part = (wanted or range(size))[:most]
    file.seek(part.start)
    # Read before any header is sent, so that damage is an error and not a broken download.
    body = file.read(len(part))
    if wanted:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
        return HttpResponse(body, content_type, status=206, headers=headers)
    if len(body) == size or request.method == "HEAD":
        return HttpResponse(body, content_type, headers=headers | {"Content-Length": str(size)})
    return StreamingHttpResponse(_rest(body, file, most), content_type, headers=headers | {"Content-Length": str(size)})


async def _rest(body: bytes, file: IO[bytes], most: int) -> AsyncIterator[bytes]:
    while body:
        yield body
        body = await sync_to_async(file.read)(most)
