"""The session pages. They only read: their forms call the REST API."""

from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import cache_control

from kandev.core.accounts import User, signed_in
from kandev.core.zones import find_zone
from kandev_recordings.display.lanes import Lane, colours_of, lanes_of
from kandev_recordings.display.status import audio_is_gone, state_of, status_of, total
from kandev_recordings.extra import AudioNotInstalled, audio_installed
from kandev_recordings.languages import LANGUAGES
from kandev_recordings.limits import MAX_FILE_BYTES, MAX_VOICES
from kandev_recordings.models import ImportedFile
from kandev_recordings.retention import erasure_date
from kandev_recordings.speakers import shared_with
from kandev_recordings.transcription.jobs import corrections_at_stake
from kandev_sessions.access import session_for
from kandev_sessions.conversations import part_of
from kandev_sessions.exports import FORMATS
from kandev_sessions.models import Session
from kandev_sessions.participants import others_in, speakers_of
from kandev_sessions.passages import passages
from kandev_sessions.search import find_sessions, prefetches
from kandev_sessions.serializers import MAX_QUERY_CHARS
from kandev_sessions.tags import tag_counts, tags_on
from kandev_sessions.transcripts import Transcript, transcript_of

PAGE_SIZE = 25
VOICE_COUNTS = range(2, MAX_VOICES + 1)
UNREMARKABLE = ("", ImportedFile.Note.HOUSEKEEPING, ImportedFile.Note.DUPLICATE)
MEASUREMENTS = ["audio_seconds", "speech_seconds", "segment_count"]

private = cache_control(private=True, no_store=True)


class SearchForm(forms.Form):
    q = forms.CharField(required=False, max_length=MAX_QUERY_CHARS)
    kind = forms.ChoiceField(required=False, choices=[("", _("All kinds")), *Session.Kind.choices])
    first_day = forms.DateField(required=False, input_formats=["%Y-%m-%d"])
    last_day = forms.DateField(required=False, input_formats=["%Y-%m-%d"])


@private
def session_list(request: HttpRequest) -> HttpResponse:
    return _listing(request, meetings=False)


@private
def meeting_list(request: HttpRequest) -> HttpResponse:
    return _listing(request, meetings=True)


def _listing(request: HttpRequest, *, meetings: bool) -> HttpResponse:
    user, form, chosen = signed_in(request), SearchForm(request.GET), request.GET.getlist("tag")
    found: QuerySet[Session] = Session.objects.none()
    if form.is_valid():
        filters: dict[str, Any] = form.cleaned_data | ({"kind": Session.Kind.RECORDING} if meetings else {})
        zone = ZoneInfo(find_zone(request.GET.get("zone", "")) or "UTC")
        found = find_sessions(user, words=filters.pop("q"), tags=chosen, zone=zone, **filters)
    found = found.prefetch_related("agent", *prefetches(user))
    page = Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [
        (one, others_in(one, user), state_of(one, list(one.tracks.all())) if one.is_recording else None) for one in page
    ]
    context = {
        "meetings": meetings,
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
        "voice_counts": VOICE_COUNTS,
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
    # Read the status first: a job that ends in between then still looks unfinished, and the page asks again.
    status = status_of(session)
    place = Place(request.GET)
    after = (place.is_valid() and place.cleaned_data["after"]) or 0
    part = None if session.is_recording else part_of(session, after)
    transcript = Transcript(session, [], part.blocks) if part else transcript_of(session)
    lanes = lanes_of(user, session, status.tracks, transcript.blocks) if session.is_recording else []
    colours = colours_of(lanes)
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
        vars(request)["shows_meeting"] = True
        context |= {"status": status} | _recording(user, session, lanes)
    return render(request, "recordings/session/page.html", context)


def _recording(user: User, session: Session, lanes: list[Lane]) -> dict[str, Any]:
    each, is_maker = [lane.status for lane in lanes], session.maker_id == user.pk
    tracks = [one.track for one in each]
    files = list(session.imported_files.all())
    return {
        "lanes": lanes,
        "speakers": speakers_of(tracks, (voice.speaker for lane in lanes for voice in lane.voices)),
        "failed": [one for one in each if one.failure and one.track.has_audio],
        "wordless": [one for one in each if one.failure and not one.track.has_audio and not one.track.segment_count],
        "corrections": corrections_at_stake(session),
        "dated": session.recording.dated,
        "language": next((one.audio.language for one in each if one.audio), ""),
        "voice_counts": VOICE_COUNTS,
        "is_maker": is_maker,
        "files": files,
        "skipped": any(file.note not in UNREMARKABLE for file in files),
        "audio_gone": audio_is_gone(tracks),
        "erased_at": min(filter(None, (erasure_date(one.audio) for one in each if one.audio)), default=None),
        "totals": {name: total(getattr(track, name) for track in tracks) for name in MEASUREMENTS}
        | {"stored_bytes": total(track.stored_bytes for track in [one for one in tracks if one.has_audio] or tracks)},
        "shared": shared_with(session),
        "accounts": get_user_model().objects.filter(is_active=True).order_by("username") if is_maker else [],
        "languages": LANGUAGES,
    }
