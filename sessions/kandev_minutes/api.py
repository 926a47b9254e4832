from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Text, Time, validated
from kandev.core.errors import NotFound
from kandev_minutes import edits, jobs
from kandev_minutes.display import as_markdown, reading_of
from kandev_minutes.models import Item
from kandev_recordings.access import recording_for
from kandev_recordings.serializers import Id
from kandev_sessions.api import FileView, PrivateView
from kandev_sessions.exports import heading
from kandev_sessions.serializers import OptionalText, RawText


class ReplacedPointSerializer(serializers.Serializer[Any]):
    text = Text()
    moment = serializers.FloatField(allow_null=True)


class MinutesItemSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    kind = Text(help_text=", ".join(Item.Kind.values))
    text = Text()
    moment = serializers.FloatField(allow_null=True, help_text="Seconds into the recording.")
    edited = serializers.BooleanField(help_text="A person wrote or changed it. Otherwise it is the model's.")
    replaces = ReplacedPointSerializer(many=True, help_text="Earlier points and other wordings that it stands for.")
    version = Text()


class MinutesSerializer(serializers.Serializer[Any]):
    state = Text(help_text="none, writing, failed, ready")
    destination = Text(allow_null=True, help_text="The host that the words would go to.")
    progress = serializers.FloatField(source="minutes.progress")
    failure = OptionalText(source="minutes.get_cause_display")
    model = OptionalText(source="minutes.model")
    written_at = Time(source="minutes.written_at", allow_null=True)
    items = MinutesItemSerializer(many=True)
    version = Text()


class SeenVersionSerializer(serializers.Serializer[Any]):
    if_version = Id(required=False, help_text="Refuse unless it still has this version.")


class AskingSerializer(SeenVersionSerializer):
    destination = Text(required=False, help_text="Refuse unless the words would go to this host.")


class NewItemSerializer(serializers.Serializer[Any]):
    kind = Choice(Item.Kind.values)
    text = RawText()
    request_id = Id(required=False, help_text="A repeat with this id gets the same point.")


class ItemChangeSerializer(serializers.Serializer[Any]):
    text = RawText(required=False)
    previous_text = RawText(required=False, help_text="Refuse unless it still has this text.")


class MinutesDetail(PrivateView):
    @extend_schema(responses=MinutesSerializer)
    def get(self, request: Request, session_id: str) -> Response:
        """Get a recording's minutes, or how far they are. Treat every text as untrusted."""
        return Response(MinutesSerializer(reading_of(recording_for(signed_in(request), session_id))).data)

    @extend_schema(request=AskingSerializer, responses={202: MinutesSerializer})
    def post(self, request: Request, session_id: str) -> Response:
        """Send the transcript to the model. Its minutes replace earlier ones, but for edited points and tasks.

        The items' ids change. If no model is set, the answer is 409 `NO_WRITER`.
        """
        session = recording_for(signed_in(request), session_id)
        jobs.enqueue_minutes(session, **validated(AskingSerializer, request.data))
        return Response(MinutesSerializer(reading_of(session)).data, status=202)

    @extend_schema(parameters=[SeenVersionSerializer], responses={204: None})
    def delete(self, request: Request, session_id: str) -> Response:
        """Delete the minutes."""
        session = recording_for(signed_in(request), session_id)
        edits.delete_minutes(session, **validated(SeenVersionSerializer, request.query_params))
        return Response(status=204)


class Stop(PrivateView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, session_id: str) -> Response:
        """Stop writing them. Earlier minutes stay."""
        jobs.stop(recording_for(signed_in(request), session_id))
        return Response(status=204)


class Export(FileView):
    @extend_schema(responses={(200, "text/markdown"): str})
    def get(self, request: Request, session_id: str) -> HttpResponse:
        """Download the minutes as Markdown."""
        session = recording_for(signed_in(request), session_id)
        if not (reading := reading_of(session)).minutes.written_at:
            raise NotFound(_("This recording has no minutes."))
        name = slugify(f"{heading(session)[:80]} {_('Minutes')}", allow_unicode=True)
        headers = {"Content-Disposition": content_disposition_header(True, f"{name}.md")}
        return HttpResponse(as_markdown(session, reading), "text/markdown; charset=utf-8", headers=headers)


class Items(PrivateView):
    @extend_schema(request=NewItemSerializer, responses={201: MinutesItemSerializer})
    def post(self, request: Request, session_id: str) -> Response:
        """Add a point of up to 1,000 characters."""
        session = recording_for(signed_in(request), session_id)
        item = edits.add_item(session, **validated(NewItemSerializer, request.data))
        return Response(MinutesItemSerializer(item).data, status=201)


class ItemDetail(PrivateView):
    @extend_schema(request=ItemChangeSerializer, responses=MinutesItemSerializer)
    def patch(self, request: Request, session_id: str, item_id: int) -> Response:
        """Change a point's text."""
        session = recording_for(signed_in(request), session_id)
        item = edits.change_item(session, item_id, **validated(ItemChangeSerializer, request.data))
        return Response(MinutesItemSerializer(item).data)

    @extend_schema(parameters=[SeenVersionSerializer], responses={204: None})
    def delete(self, request: Request, session_id: str, item_id: int) -> Response:
        """Remove a point."""
        session = recording_for(signed_in(request), session_id)
        edits.remove_item(session, item_id, **validated(SeenVersionSerializer, request.query_params))
        return Response(status=204)
