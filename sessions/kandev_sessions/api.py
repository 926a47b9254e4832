from typing import Any

from django.db.models import prefetch_related_objects
from django.http import HttpResponseBase
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import User, signed_in
from kandev.core.api import validated
from kandev.core.errors import NotFound
from kandev.core.responses import response_of
from kandev_sessions.access import session_for
from kandev_sessions.downloads import as_file, conversation_as_json
from kandev_sessions.exports import FORMATS, heading
from kandev_sessions.models import Session
from kandev_sessions.search import find_sessions, prefetches
from kandev_sessions.serializers import (
    ListChangeSerializer,
    NameChangeSerializer,
    SessionNameSerializer,
    SessionPageSerializer,
    SessionQuery,
    SessionSerializer,
    TagCountsSerializer,
    TagsSerializer,
    TranscriptSerializer,
)
from kandev_sessions.tags import change_tags, replace_tags, tag_counts, tags_on
from kandev_sessions.titles import change_name, rename
from kandev_sessions.transcripts import transcript_of

PRIVATE = "private, no-store"


def session_json(session: Session, user: User) -> dict[str, Any]:
    """Serialize a session as `GET /api/sessions/{id}` shows it to this person."""
    prefetch_related_objects([session], *prefetches(user))
    return dict(SessionSerializer(session, context={"user": user}).data)


class PrivateView(APIView):
    """No cache may keep an answer, a refusal included."""

    @property
    def default_response_headers(self) -> dict[str, str]:
        return super().default_response_headers | {"Cache-Control": PRIVATE}


class FileView(PrivateView):
    """Answers with a file, whichever type the client says that it accepts."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)


class SessionList(PrivateView):
    @extend_schema(operation_id="sessions_list", parameters=[SessionQuery], responses=SessionPageSerializer)
    def get(self, request: Request) -> Response:
        """Your sessions of both kinds, newest first."""
        user, query = signed_in(request), validated(SessionQuery, request.query_params)
        limit, offset = query.pop("limit"), query.pop("offset")
        found = find_sessions(user, **query)
        sessions = found.prefetch_related(*prefetches(user))[offset : offset + limit]
        page = {"sessions": sessions, "total": found.count(), "limit": limit, "offset": offset}
        return Response(SessionPageSerializer(page, context={"user": user}).data)


class SessionDetail(PrivateView):
    @extend_schema(responses=SessionSerializer)
    def get(self, request: Request, session_id: str) -> Response:
        """Get a session: an agent's conversation, or a recording."""
        user = signed_in(request)
        return Response(session_json(session_for(user, session_id), user))


class SessionTranscript(PrivateView):
    @extend_schema(responses=TranscriptSerializer)
    def get(self, request: Request, session_id: str) -> HttpResponseBase:
        """Get the whole transcript. An agent's session has a block for each prompt, answer and notice.

        A recording is open while `ended_at` is null, and is being transcribed while it has `pending_tracks`. With
        `failed_tracks`, some words are missing, and its status has the cause.
        """
        session = session_for(signed_in(request), session_id)
        if session.is_recording:
            return Response(TranscriptSerializer(transcript_of(session)).data)
        return response_of(conversation_as_json(session), "application/json")


class SessionExport(FileView):
    @extend_schema(
        parameters=[OpenApiParameter("extension", str, "path", enum=list(FORMATS))],
        responses={(200, kind.content_type): str for kind in FORMATS.values()},
    )
    def get(self, request: Request, session_id: str, extension: str) -> HttpResponseBase:
        """Download the transcript as Markdown, text or subtitles."""
        session = session_for(signed_in(request), session_id)
        if (kind := FORMATS.get(extension)) is None:
            raise NotFound
        name = f"{slugify(heading(session), allow_unicode=True)[:80] or 'transcript'}.{extension}"
        return response_of(
            as_file(session, kind),
            f"{kind.content_type}; charset=utf-8",
            headers={"Content-Disposition": content_disposition_header(True, name)},
        )


@extend_schema(request=SessionNameSerializer, responses=SessionNameSerializer)
class SessionName(PrivateView):
    def get(self, request: Request, session_id: str) -> Response:
        """Get the title and the description, which all participants share."""
        return Response(SessionNameSerializer(session_for(signed_in(request), session_id)).data)

    def put(self, request: Request, session_id: str) -> Response:
        """Replace the title and the description. A member that is left out is cleared."""
        session = session_for(signed_in(request), session_id)
        # DRF reads a missing body as an empty object, which would clear both.
        rename(session, **validated(SessionNameSerializer, request.data if request.stream else ""))
        return Response(SessionNameSerializer(session).data)

    @extend_schema(request=NameChangeSerializer)
    def patch(self, request: Request, session_id: str) -> Response:
        """Change the members that are given."""
        session = session_for(signed_in(request), session_id)
        return Response(
            SessionNameSerializer(change_name(session, **validated(NameChangeSerializer, request.data))).data
        )


@extend_schema(request=TagsSerializer, responses=TagsSerializer)
class SessionTags(PrivateView):
    def get(self, request: Request, session_id: str) -> Response:
        """List your own tags on a session."""
        user = signed_in(request)
        return Response({"tags": tags_on(session_for(user, session_id), user)})

    def put(self, request: Request, session_id: str) -> Response:
        """Replace your own tags, which nobody else sees. It may have 20, of 48 characters, stored in lower case."""
        user = signed_in(request)
        session = session_for(user, session_id)
        return Response({"tags": replace_tags(session, user, validated(TagsSerializer, request.data)["tags"])})

    @extend_schema(request=ListChangeSerializer)
    def patch(self, request: Request, session_id: str) -> Response:
        """Add and remove some of your own tags."""
        user = signed_in(request)
        session = session_for(user, session_id)
        return Response({"tags": change_tags(session, user, **validated(ListChangeSerializer, request.data))})


class TagList(PrivateView):
    @extend_schema(responses=TagCountsSerializer)
    def get(self, request: Request) -> Response:
        """List your tags, with the number of sessions that have each."""
        return Response({"tags": [{"tag": tag, "sessions": count} for tag, count in tag_counts(signed_in(request))]})
