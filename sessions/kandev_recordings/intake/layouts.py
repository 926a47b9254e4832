"""Who speaks in which file of an archive from Craig, from Zoom or from anywhere else."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath

from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext as _

from kandev.core.errors import Invalid

CRAIG_TRACK = re.compile(r"(\d{1,6})-(.+)")
CRAIG_ID = re.compile(r"(.*) \(([\w#-]{1,64})\)")
ZOOM_MIX = re.compile(r"(audio(\d{9,}|_only(_\d+)?)|GMT\d{8}-\d{6}_((?!_separate\d).)*)\.m4a")
ZOOM_VIDEO = re.compile(r"(video\d{6,}|zoom_\d+|GMT\d{8}-\d{6}_.*)\.mp4")
# One person's own file, in each of the forms that Zoom has had.
ZOOM_OWN = re.compile(
    r"(?:audio_only_\d+_(?P<old>.+)|audio(?!_only)(?P<name>.*\D)(?P<digits>\d{7,})|GMT.+_separate(?P<number>\d+))\.m4a"
)
# What differs between Zoom's names for the sound and the video of one recording.
ZOOM_FORM = re.compile(r"^(audio|video)(?=\d+$)|^(audio_only|zoom)(_\d+)?$|(_[a-z]{1,8})?_\d{3,4}x\d{3,4}$")
ZOOM_CLOUD = re.compile(r"GMT\d{8}-\d{6}")
ZOOM_FOLDER = re.compile(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d")


@dataclass(frozen=True)
class Source:
    path: PurePosixPath
    speaker: str
    speaker_id: str = ""


@dataclass(frozen=True)
class CraigInfo:
    channel_name: str
    started_at: datetime | None
    # The name and Discord id of each track, from track 1 on.
    speakers: list[tuple[str, str]]


def read_craig_info(text: str) -> CraigInfo | None:
    """Parse Craig's info.txt. Return None if the file is not Craig's."""
    lines = text.splitlines()
    heads = [line.strip() for line in lines]
    if "Tracks:" not in heads:
        return None
    first = heads.index("Tracks:")
    facts = {key: value.strip() for key, _colon, value in (line.partition(":") for line in heads[:first])}
    speakers = []
    for line in lines[first + 1 :]:
        if not line.strip() or not line[0].isspace():
            break
        name, speaker_id = _without_id(line.strip())
        # "Team Lead (lead#0)" is Team Lead, and "host#0" is host.
        name = re.sub(r" \([^()]*#\w+\)$|#\w+$", "", name)
        speakers.append((name, speaker_id if speaker_id.isascii() and speaker_id.isdecimal() else ""))
    return CraigInfo(_without_id(facts.get("Channel", ""))[0], _moment(facts.get("Start time", "")), speakers)


def _without_id(text: str) -> tuple[str, str]:
    match = CRAIG_ID.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def _moment(text: str) -> datetime | None:
    try:
        moment = parse_datetime(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC) if moment and 1970 <= moment.year < 3000 else None


def choices(paths: list[PurePosixPath], craig: CraigInfo | None) -> list[list[Source]]:
    """Group the files into sets, from best to worst. The first set that gives any sound is the recording."""
    named = _craig_tracks(paths, craig) if craig else _zoom_tracks(paths)
    taken = {source.path for source in named}
    rest = [Source(path, "" if _is_zoom_mix(path) else path.stem) for path in paths if path not in taken]
    if craig:
        # Craig makes no mix, so any other audio is a track that somebody renamed.
        return [named + rest]
    check_one_recording(paths)
    sounds = {_recording(path) for path in paths if path.suffix == ".m4a"}
    videos = [
        one
        for one in rest
        if ZOOM_VIDEO.fullmatch(one.path.name) or (one.path.suffix == ".mp4" and _recording(one.path) in sounds)
    ]
    # Zoom saves one recording in several views, with the same sound.
    return [named, [one for one in rest if one not in videos], *([one] for one in videos)]


def check_one_recording(paths: list[PurePosixPath]) -> None:
    """Refuse several consecutive Zoom recordings. They may not say when they began, so as tracks they would overlap."""
    cloud = {match[0] for path in paths if (match := ZOOM_CLOUD.match(path.name))}
    folders = {match[0] for path in paths for part in path.parent.parts[::-1] if (match := ZOOM_FOLDER.match(part))}
    local = [path for path in paths if _is_zoom_mix(path) and not ZOOM_CLOUD.match(path.name)]
    alike = Counter(path.suffix for path in local)
    if max(len(cloud), len(folders), *alike.values()) > 1 or (cloud and local):
        raise Invalid(_("This archive holds several Zoom recordings. Import each one by itself."))


def transcript_key(path: PurePosixPath) -> tuple[PurePosixPath, str]:
    """Return a key that is equal for duplicates: talk.srt and talk.vtt, or Zoom's transcript and captions."""
    zoom = ZOOM_CLOUD.match(path.name) or "closed_caption" in path.name
    return path.parent, "" if zoom else path.stem


def speaker_in(path: PurePosixPath) -> str:
    """Return the speaker whom a single file's name gives, if any."""
    return "".join(source.speaker for source in _zoom_tracks([path]))


def _is_zoom_mix(path: PurePosixPath) -> bool:
    return bool(ZOOM_MIX.fullmatch(path.name) or ZOOM_VIDEO.fullmatch(path.name))


def _recording(path: PurePosixPath) -> tuple[PurePosixPath, str]:
    return path.parent, ZOOM_FORM.sub("", path.stem)


def _craig_tracks(paths: list[PurePosixPath], craig: CraigInfo) -> list[Source]:
    numbered = sorted((int(match[1]), match[2], path) for path in paths if (match := CRAIG_TRACK.fullmatch(path.stem)))
    known = dict(enumerate(craig.speakers, 1))
    return [Source(path, *known.get(number, (re.sub(r"_(0|\d{4})$", "", user), ""))) for number, user, path in numbered]


def _zoom_tracks(paths: list[PurePosixPath]) -> list[Source]:
    own = [path for path in paths if path.parent.name == "Audio Record" or ZOOM_OWN.fullmatch(path.name)]
    return [Source(path, _zoom_name(path, len(own))) for path in own]


def _zoom_name(path: PurePosixPath, count: int) -> str:
    if not (match := ZOOM_OWN.fullmatch(path.name)):
        return path.stem
    if match["number"]:
        return f"{_('Speaker')} {match['number']}"
    # The name is followed by an index, and by a number of up to ten digits. It may end in digits of its own.
    return match["old"] or match["name"] + match["digits"][: -10 - len(str(count))]
