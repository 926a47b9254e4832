"""The session pages. They only read: their forms call the REST API."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import cache_control

from kandev.core.accounts import User, signed_in
from kandev_recordings.access import may_erase
from kandev_recordings.extra import AudioNotInstalled, audio_installed
from kandev_recordings.languages import LANGUAGES
from kandev_recordings.limits import MAX_FILE_BYTES
from kandev_recordings.models import ImportedFile
from kandev_recordings.showing.status import TrackStatus, audio_is_gone, state_of, status_of, total
from kandev_recordings.speakers import shared_with
from kandev_sessions.access import session_for
from kandev_sessions.assembly import Block
from kandev_sessions.conversations import part_of
from kandev_sessions.exports import FORMATS, offset
from kandev_sessions.models import Session
from kandev_sessions.participants import others_in
from kandev_sessions.passages import passages
from kandev_sessions.search import details, find_sessions
from kandev_sessions.serializers import MAX_QUERY_CHARS
from kandev_sessions.tags import tag_counts, tags_on
from kandev_sessions.transcripts import Transcript, transcript_of

PAGE_SIZE = 25
COLOURS = 6
TIMELINE_WIDTH = 1000
UNREMARKABLE = ("", ImportedFile.Note.HOUSEKEEPING, ImportedFile.Note.DUPLICATE)
MEASUREMENTS = ["audio_seconds", "speech_seconds", "segment_count", "stored_bytes"]

private = cache_control(private=True, no_store=True)


class SearchForm(forms.Form):
    q = forms.CharField(required=False, max_length=MAX_QUERY_CHARS)
    kind = forms.ChoiceField(required=False, choices=[("", _("All kinds")), *Session.Kind.choices])
    first_day = forms.DateField(required=False, input_formats=["%Y-%m-%d"])
    last_day = forms.DateField(required=False, input_formats=["%Y-%m-%d"])


@private
def session_list(request: HttpRequest) -> HttpResponse:
    user, form, chosen = signed_in(request), SearchForm(request.GET), request.GET.getlist("tag")
    found = find_sessions(user, tags=chosen, **form.cleaned_data) if form.is_valid() else Session.objects.none()
    page = Paginator(found.prefetch_related(*details(user)), PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [
        (one, others_in(one, user), state_of(one, list(one.tracks.all())) if one.is_recording else None) for one in page
    ]
    context = {
        "form": form,
        "page": page,
        "rows": rows,
        "tags": sorted((dict.fromkeys(chosen, 0) | dict(tag_counts(user))).items()),
        "chosen": chosen,
        "filtered": bool(chosen) or form.has_changed(),
    }
    return render(request, "recordings/list.html", context)


@private
def new_recording(request: HttpRequest) -> HttpResponse:
    context = {
        "languages": LANGUAGES,
        "missing": "" if audio_installed() else AudioNotInstalled.message,
        "max_bytes": MAX_FILE_BYTES,
        "retention_days": settings.AUDIO_RETENTION_DAYS,
    }
    return render(request, "recordings/new.html", context)


class Place(forms.Form):
    after = forms.IntegerField(required=False, min_value=0, max_value=2**63 - 1)


@private
def session_page(request: HttpRequest, session_id: str) -> HttpResponse:
    user = signed_in(request)
    session = session_for(user, session_id)
    # The status first: a job that ends in between then still looks unfinished, and the page asks again.
    status = status_of(session)
    place = Place(request.GET)
    after = (place.is_valid() and place.cleaned_data["after"]) or 0
    part = None if session.is_recording else part_of(session, after)
    transcript = Transcript(session, [], part.blocks) if part else transcript_of(session)
    colours = {one.track.speaker_id: number % COLOURS for number, one in enumerate(status.tracks)}
    context = {
        "session": session,
        "transcript": transcript,
        "after": after,
        "next": part and part.next,
        "blocks": [
            (block, colours.get(block.speaker.speaker_id), list(passages(session, block)))
            for block in transcript.blocks
        ],
        "tags": tags_on(session, user),
        "known_tags": tag_counts(user),
        "formats": FORMATS,
    }
    if session.is_recording:
        context |= {"status": status} | _recording(user, session, status.tracks, transcript.blocks)
    return render(request, "recordings/session/page.html", context)


@dataclass(frozen=True)
class Lane:
    """One speaker on the page."""

    status: TrackStatus
    colour: int
    # An SVG path with a bar for each time that they spoke.
    bars: str
    erasable: bool


def _recording(user: User, session: Session, each: list[TrackStatus], blocks: list[Block]) -> dict[str, Any]:
    tracks, is_maker = [one.track for one in each], session.maker_id == user.pk
    bars = _bars(session, blocks)
    uploaded = [one.audio.uploaded_at for one in each if one.audio]
    files = list(session.imported_files.all())
    days = settings.AUDIO_RETENTION_DAYS
    return {
        "lanes": [
            Lane(one, number % COLOURS, bars.get(one.track.speaker_id, ""), may_erase(user, session, one.track))
            for number, one in enumerate(each)
        ],
        "is_maker": is_maker,
        "files": files,
        "skipped": any(file.note not in UNREMARKABLE for file in files),
        "audio_gone": audio_is_gone(tracks),
        "erased_at": min(uploaded) + timedelta(days=days) if uploaded and 0 < days < 36_500 else None,
        "totals": {name: total(getattr(track, name) for track in tracks) for name in MEASUREMENTS},
        "shared": shared_with(session),
        "accounts": get_user_model().objects.filter(is_active=True).order_by("username") if is_maker else [],
        "languages": LANGUAGES,
    }


def _bars(session: Session, blocks: list[Block]) -> dict[str, str]:
    scale = TIMELINE_WIDTH / (session.duration_seconds or 1)
    bars: dict[str, dict[str, None]] = {}
    for said in (said for block in blocks for said in block.utterances):
        left, right = (round(offset(session, moment) * scale) for moment in (said.start, said.end))
        bars.setdefault(said.speaker.speaker_id, {})[f"M{left} 0H{max(right, left + 2)}V1H{left}Z"] = None
    return {speaker_id: "".join(own) for speaker_id, own in bars.items()}
