from dataclasses import asdict, replace
from typing import Any

from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, IsAdminOrReading, Whole, validated
from kandev.core.database import release_connection
from kandev.core.files import read_in_pieces
from kandev_queue import attachments, payloads
from kandev_queue.actions import authorize, perform
from kandev_queue.models import QueueSettings
from kandev_queue.policy import save_settings
from kandev_queue.status import read_entry, read_receipt, read_status
from kandev_sessions.api import PrivateView
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.access import workspace_for

JSON = OpenApiTypes.OBJECT


class QueueQuery(payloads.Payload):
    offset = serializers.IntegerField(min_value=0, max_value=2**31, default=0)


class NewEntry(payloads.Add):
    task_id = session_id = None  # type: ignore[assignment]


class QueueView(PrivateView):
    @extend_schema(parameters=[QueueQuery], responses=JSON)
    def get(self, request: Request, session_id: str) -> Response:
        """Read the queue's status, whose members the manual's page on the socket lists."""
        identity = authorize(signed_in(request), session_id)
        return Response(read_status(identity, **validated(QueueQuery, request.query_params)))

    @extend_schema(request=NewEntry, responses={201: JSON})
    def post(self, request: Request, session_id: str) -> Response:
        """Queue a prompt as the socket's `add` does, and answer with its entry."""
        return Response(_perform(request, session_id, "message.queue.add"), status=201)


class EntryView(PrivateView):
    @extend_schema(responses=JSON)
    def get(self, request: Request, session_id: str, entry_id: str) -> Response:
        """Read one entry, with its full text."""
        return Response(read_entry(authorize(signed_in(request), session_id), entry_id))


class ReceiptQuery(payloads.Payload):
    client_queue_id = payloads.Id()


class ReceiptView(PrivateView):
    @extend_schema(parameters=[ReceiptQuery], responses=JSON)
    def get(self, request: Request, session_id: str) -> Response:
        """Find out what has become of the prompt that was added with this client_queue_id.

        Gives its `entry_id`, the `session_id` that has it now, its `state` (waiting, reserved, removed or sent), and
        its `turn` with `session_id`, `generation` and `outcome`.
        """
        identity = authorize(signed_in(request), session_id)
        return Response(read_receipt(identity, **validated(ReceiptQuery, request.query_params)))


class Incarnation(payloads.Payload):
    session_incarnation_id = payloads.Id()


def claimed_identity(request: Request, session_id: str, fields: Any) -> SessionIdentity:
    """Return the identity that a REST caller says the session has. The lock checks it."""
    return replace(authorize(signed_in(request), session_id), **validated(Incarnation, fields))


class ResumeTime(payloads.ResumeAt):
    task_id = session_id = None  # type: ignore[assignment]


class ResumeAtView(PrivateView):
    @extend_schema(request=ResumeTime, responses=JSON)
    def post(self, request: Request, session_id: str) -> Response:
        """Hold the queue until a time, at most a year ahead, and answer with its status."""
        _perform(request, session_id, "message.queue.resume_at")
        return Response(read_status(claimed_identity(request, session_id, request.data)))


class Approval(payloads.Approval):
    task_id = session_id = None  # type: ignore[assignment]


class ApprovePlanView(PrivateView):
    @extend_schema(request=Approval, responses=JSON)
    def post(self, request: Request, session_id: str) -> Response:
        """Have the agent carry out the plan that waits, and answer with the queue's status.

        A plan that was answered, or is not the latest, gets 409 `no_open_plan`.
        """
        _perform(request, session_id, "message.queue.approve_plan")
        return Response(read_status(claimed_identity(request, session_id, request.data)))


def _perform(request: Request, session_id: str, action: str) -> dict[str, Any]:
    """Run one of the socket's actions, with the body as its payload."""
    identity = claimed_identity(request, session_id, request.data)
    return perform(signed_in(request), action, dict(request.data) | asdict(identity))


class QueueSettingsChange(payloads.Payload):
    max_per_session = Whole(required=False, help_text="0 is unlimited. Lowering it removes nothing.")
    merge_enabled = Flag(required=False, help_text="Allows the socket's `merge`.")
    auto_merge_enabled = Flag(required=False, help_text="For sessions whose own switch was never changed.")


class QueueSettingsView(APIView):
    permission_classes = [IsAdminOrReading]

    @extend_schema(responses=JSON)
    def get(self, request: Request) -> Response:
        """Get the queues' saved `settings`, and the `effective` ones, which the environment may override."""
        return self.show(QueueSettings.objects.get())

    @extend_schema(request=QueueSettingsChange, responses=JSON)
    def patch(self, request: Request) -> Response:
        """Change the queues' settings. Admins only. A capacity that the environment fixes gets 409."""
        return self.show(save_settings(**validated(QueueSettingsChange, request.data)))

    def show(self, row: QueueSettings) -> Response:
        saved: dict[str, Any] = QueueSettingsChange(row).data
        return Response({"settings": saved, "effective": {**saved, "max_per_session": row.capacity}})


class NewAttachment(payloads.Payload):
    file = serializers.FileField(allow_empty_file=True)
    workspace_id = payloads.Id()


class AttachmentsView(APIView):
    parser_classes = [MultiPartParser]

    @extend_schema(request=NewAttachment, responses={201: JSON})
    def post(self, request: Request) -> Response:
        """Stage a file, and give the `attachment_id` that a prompt of yours must name within 24 hours."""
        user, fields = signed_in(request), validated(NewAttachment, request.data)
        workspace = workspace_for(request, fields["workspace_id"])
        return Response(attachments.stage(user, workspace, fields["file"]).describe(), status=201)


class AttachmentView(PrivateView):
    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def get(self, request: Request, attachment_id: str) -> StreamingHttpResponse:
        """Download an attachment. It is deleted once no entry or session refers to it."""
        attachment = get_object_or_404(attachments.readable_by(signed_in(request)), pk=attachment_id)
        release_connection()
        # Always a download, so that an uploaded page or script never runs on this origin.
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Disposition": content_disposition_header(True, attachment.name) or "attachment",
            "Content-Length": str(attachment.size),
        }
        return StreamingHttpResponse(read_in_pieces(attachment.file.open()), headers=headers)
