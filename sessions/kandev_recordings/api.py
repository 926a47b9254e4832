from django.db.models import prefetch_related_objects
from django.http.response import HttpResponseBase
from django.utils.translation import gettext as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import BoundedJSONParser, validated
from kandev.core.errors import TooLarge
from kandev_recordings import corrections, serializers, speakers
from kandev_recordings.access import own_recording, recording_for, track_of
from kandev_recordings.display import playback
from kandev_recordings.display.status import status_of
from kandev_recordings.intake import capture, uploads
from kandev_recordings.intake.imports import Details, import_file
from kandev_recordings.limits import MAX_PIECE_BYTES, MAX_REQUEST_BYTES
from kandev_recordings.storage import blobs
from kandev_recordings.storage.erasure import erase_audio
from kandev_recordings.transcription import jobs
from kandev_sessions.api import FileView, PrivateView, SessionList, session_json
from kandev_sessions.models import Speaker, Track
from kandev_sessions.participants import Participant
from kandev_sessions.search import prefetches
from kandev_sessions.serializers import ListChangeSerializer, ParticipantSerializer, SessionSerializer
from kandev_sessions.transcripts import transcript_of

BYTES = {"application/octet-stream": OpenApiTypes.BINARY}
SOUND = {(200, "audio/*"): OpenApiTypes.BINARY, (206, "audio/*"): OpenApiTypes.BINARY}
# Room for the boundaries and other fields around a file.
MULTIPART_BYTES = 2**20


def _refuse_past(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(_("One request may carry at most %d MiB. Send larger files in pieces.") % (limit // 2**20))


def body_of(request: Request, limit: int) -> blobs.Read:
    """Return a reader of the raw body. DRF's own stream takes a body without Content-Length for an empty one."""
    _refuse_past(int(request.headers.get("Content-Length") or 0), limit)
    taken = 0

    def read(size: int) -> bytes:
        nonlocal taken
        data = request.read(size)
        taken += len(data)
        _refuse_past(taken, limit)
        return data

    return read


class Sessions(SessionList):
    @extend_schema(request=serializers.OpeningSerializer, responses={201: SessionSerializer})
    def post(self, request: Request) -> Response:
        """Open a recording. You are a participant, and a speaker only if you are listed."""
        user, body = signed_in(request), validated(serializers.OpeningSerializer, request.data)
        listed = [capture.Speaker(**one) for one in body.pop("participants")]
        return Response(session_json(capture.open_recording(user, listed, **body), user), status=201)


class Import(PrivateView):
    parser_classes = [MultiPartParser, BoundedJSONParser]

    @extend_schema(request=serializers.ImportSerializer, responses={201: serializers.ImportedSerializer})
    def post(self, request: Request) -> Response:
        """Make a recording of audio, video, subtitles or a zip of those.

        A `file` may be 110 MiB. With an `upload_id` the session gets that id, so the request is safe to repeat. By
        default it is dated by a time in the file's name, and a single track has its voices told apart. Audio gets 409
        `AUDIO_NOT_INSTALLED` if the server lacks the `audio` extra.
        """
        _refuse_past(int(request.headers.get("Content-Length") or 0) - MULTIPART_BYTES, MAX_REQUEST_BYTES)
        user, body = signed_in(request), validated(serializers.ImportSerializer, request.data)
        if (sent := body.pop("file", None)) is not None:
            _refuse_past(sent.size, MAX_REQUEST_BYTES)
            session = import_file(user, sent.file, sent.name, Details(**body))
        else:
            session = uploads.finish_upload(user, body.pop("upload_id"), Details(**body))
        prefetch_related_objects([session], *prefetches(user))
        return Response(serializers.ImportedSerializer(session, context={"user": user}).data, status=201)


class Uploads(PrivateView):
    @extend_schema(request=serializers.UploadSerializer, responses={201: serializers.UploadSerializer})
    def post(self, request: Request) -> Response:
        """Begin a resumable upload of up to 8 GiB. It expires two days after its last piece. An account may have 20."""
        upload = uploads.start_upload(signed_in(request), **validated(serializers.UploadSerializer, request.data))
        return Response(serializers.UploadSerializer(upload).data, status=201)


class UploadDetail(PrivateView):
    @extend_schema(responses=serializers.UploadSerializer)
    def get(self, request: Request, upload_id: str) -> Response:
        """Find out how much of an upload has arrived."""
        return Response(serializers.UploadSerializer(uploads.upload_for(signed_in(request), upload_id)).data)

    @extend_schema(parameters=[serializers.OffsetQuery], request=BYTES, responses=serializers.UploadSerializer)
    def patch(self, request: Request, upload_id: str) -> Response:
        """Add the next piece, of up to 16 MiB. After 409 `WRONG_OFFSET`, go on from the answer's `received`."""
        upload = uploads.upload_for(signed_in(request), upload_id)
        offset = validated(serializers.OffsetQuery, request.query_params)["offset"]
        uploads.add_piece(upload, offset, body_of(request, MAX_PIECE_BYTES))
        return Response(serializers.UploadSerializer(upload).data)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, upload_id: str) -> Response:
        """Cancel an upload."""
        uploads.cancel_upload(uploads.upload_for(signed_in(request), upload_id))
        return Response(status=204)


def _arrival(request: Request, speaker_id: str) -> capture.Arrival:
    query = validated(serializers.AudioQuery, request.query_params)
    return capture.Arrival(capture.Speaker(speaker_id, query.pop("display_name")), **query)


class TrackAudio(FileView):
    @extend_schema(responses=SOUND)
    def get(self, request: Request, session_id: str, speaker_id: str) -> HttpResponseBase:
        """Download the audio as it was uploaded. Takes a Range header, and answers a long range in part.

        Erased audio gets 404 `NO_AUDIO`. Audio that is missing, altered or under another key gets 409 `AUDIO_DAMAGED`.
        """
        return playback.play_track(request, track_of(recording_for(signed_in(request), session_id), speaker_id))

    @extend_schema(parameters=[serializers.AudioQuery], request=BYTES, responses={204: None})
    def put(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Store a speaker's whole audio, of up to 110 MiB, in your open recording. It replaces any earlier audio."""
        session = own_recording(signed_in(request), session_id)
        capture.put_audio(session, _arrival(request, speaker_id), body_of(request, MAX_REQUEST_BYTES))
        return Response(status=204)

    @extend_schema(
        parameters=[serializers.OffsetQuery, serializers.AudioQuery],
        request=BYTES,
        responses=serializers.ReceivedSerializer,
    )
    def patch(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Append up to 16 MiB to a speaker's audio in your open recording.

        After 409 `WRONG_OFFSET`, go on from the answer's `received`. After 404 `NO_AUDIO` or 409 `RECORDING_CLOSED`,
        stop.
        """
        session = own_recording(signed_in(request), session_id)
        offset = validated(serializers.OffsetQuery, request.query_params)["offset"]
        arrival, read = _arrival(request, speaker_id), body_of(request, MAX_PIECE_BYTES)
        return Response({"received": capture.append_audio(session, arrival, offset, read)})

    @extend_schema(responses={204: None})
    def delete(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Erase the audio and keep the words."""
        user = signed_in(request)
        erase_audio(user, recording_for(user, session_id), speaker_id)
        return Response(status=204)


class MixedAudio(FileView):
    @extend_schema(parameters=[OpenApiParameter("mute", str, many=True, explode=True)], responses=SOUND)
    def get(self, request: Request, session_id: str) -> HttpResponseBase:
        """Download all tracks mixed into one WAV file. Takes a Range header."""
        session = recording_for(signed_in(request), session_id)
        return playback.play_mix(request, session, request.query_params.getlist("mute"))


class TrackDetail(PrivateView):
    @extend_schema(request=serializers.SpeakerChangeSerializer, responses=ParticipantSerializer)
    def patch(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Rename a speaker, or link one to an account."""
        session = own_recording(signed_in(request), session_id)
        changes = validated(serializers.SpeakerChangeSerializer, request.data)
        return _participant(speakers.change_speaker(session, speaker_id, **changes))


def _participant(speaker: Track | Speaker) -> Response:
    one = Participant.of_track(speaker) if isinstance(speaker, Track) else Participant.of_speaker(speaker)
    return Response(ParticipantSerializer(one).data)


class Merge(PrivateView):
    @extend_schema(request=serializers.MergeSerializer, responses=ParticipantSerializer)
    def post(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Give a voice's words to another speaker."""
        session = own_recording(signed_in(request), session_id)
        into = validated(serializers.MergeSerializer, request.data)["into"]
        return _participant(speakers.merge_speaker(session, speaker_id, into))


class TrackVoices(PrivateView):
    @extend_schema(request=serializers.VoicesSerializer, responses={202: serializers.StatusSerializer})
    def post(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Tell the voices within a track apart, or with 1 make them one again.

        If that would remove a voice that was named, linked, merged or corrected, nothing changes until you send the
        status's `voices_at_stake` as `discard`.
        """
        session = own_recording(signed_in(request), session_id)
        body = validated(serializers.VoicesSerializer, request.data)
        jobs.enqueue_diarisation(session, track_of(session, speaker_id), **body)
        return Response(serializers.StatusSerializer(status_of(session)).data, status=202)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Dismiss a doubt, a failure or a question about the voices, and leave them as they are."""
        session = own_recording(signed_in(request), session_id)
        jobs.dismiss_voices_notice(session, track_of(session, speaker_id))
        return Response(status=204)


class Waveform(PrivateView):
    @extend_schema(responses=serializers.WaveformSerializer)
    def get(self, request: Request, session_id: str, speaker_id: str) -> Response:
        """Get a track's waveform, as 1,000 heights from 0 to 100."""
        track = track_of(recording_for(signed_in(request), session_id), speaker_id)
        return Response({"peaks": playback.get_or_create_waveform(track)})


class Sentences(PrivateView):
    @extend_schema(responses=serializers.SentencesSerializer)
    def get(self, request: Request, session_id: str) -> Response:
        """List the transcript's sentences, with the ids that a correction needs."""
        blocks = transcript_of(recording_for(signed_in(request), session_id)).blocks
        sentences = [said for block in blocks for said in block.utterances]
        return Response(serializers.SentencesSerializer({"sentences": sentences}).data)


class Sentence(PrivateView):
    @extend_schema(request=serializers.CorrectionSerializer, responses={204: None})
    def patch(self, request: Request, session_id: str, sentence_id: int) -> Response:
        """Correct a sentence's text, or move it to another speaker.

        The answer is 409 while its track is being transcribed, and `CHANGED_MEANWHILE` if `previous_text` differs.
        """
        session = recording_for(signed_in(request), session_id)
        corrections.correct_sentence(session, sentence_id, **validated(serializers.CorrectionSerializer, request.data))
        return Response(status=204)


class Date(PrivateView):
    @extend_schema(request=serializers.DateSerializer, responses=SessionSerializer)
    def put(self, request: Request, session_id: str) -> Response:
        """Set when your recording began."""
        user = signed_in(request)
        session = own_recording(user, session_id)
        moved = corrections.set_date(session, **validated(serializers.DateSerializer, request.data))
        return Response(session_json(moved, user))


class Close(PrivateView):
    @extend_schema(request=serializers.ClosingSerializer, responses=SessionSerializer)
    def post(self, request: Request, session_id: str) -> Response:
        """End your recording and have it transcribed. Repeating it is safe."""
        user = signed_in(request)
        session = own_recording(user, session_id)
        closed = capture.close_recording(session, **validated(serializers.ClosingSerializer, request.data))
        return Response(session_json(closed, user))


class Requeue(PrivateView):
    @extend_schema(request=serializers.RequeueSerializer, responses=SessionSerializer)
    def post(self, request: Request, session_id: str) -> Response:
        """Transcribe again what still has audio. The old words stay until new ones replace them.

        To confirm after 409 `MORE_CORRECTIONS`, send the answer's `corrections` back.
        """
        user = signed_in(request)
        session = recording_for(user, session_id)
        jobs.requeue(session, **validated(serializers.RequeueSerializer, request.data))
        return Response(session_json(session, user))


class Status(PrivateView):
    @extend_schema(responses=serializers.StatusSerializer)
    def get(self, request: Request, session_id: str) -> Response:
        """Get the progress of a recording's transcription, and what it waits for."""
        return Response(serializers.StatusSerializer(status_of(recording_for(signed_in(request), session_id))).data)


@extend_schema(request=serializers.SharesSerializer, responses=serializers.SharesSerializer)
class Shares(PrivateView):
    def get(self, request: Request, session_id: str) -> Response:
        """List the accounts that a recording is shared with."""
        return Response({"usernames": speakers.shared_with(recording_for(signed_in(request), session_id))})

    def put(self, request: Request, session_id: str) -> Response:
        """Replace the accounts that your recording is shared with."""
        session = own_recording(signed_in(request), session_id)
        speakers.share_with(session, **validated(serializers.SharesSerializer, request.data))
        return Response({"usernames": speakers.shared_with(session)})

    @extend_schema(request=ListChangeSerializer)
    def patch(self, request: Request, session_id: str) -> Response:
        """Share your recording with some accounts, or stop sharing it with some."""
        session = own_recording(signed_in(request), session_id)
        speakers.change_shares(session, **validated(ListChangeSerializer, request.data))
        return Response({"usernames": speakers.shared_with(session)})
