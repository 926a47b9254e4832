from typing import Any

from django.utils.translation import gettext_lazy as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import IsAdmin, Text
from kandev.core.errors import Refusal
from kandev_routing import seerr


class WrongSecret(Refusal):
    code = "UNAUTHORIZED"
    status = 401
    message = _("Send the webhook's secret, and nothing else, as the Authorization header.")


class WebhookSerializer(serializers.Serializer[Any]):
    url = Text()
    secret = Text()


class WebhookReceiptSerializer(serializers.Serializer[Any]):
    queued = serializers.BooleanField()
    task_id = serializers.IntegerField(allow_null=True)


class WebhookSettings(APIView):
    """What to paste into Seerr. Admins only."""

    permission_classes = [IsAdmin]

    @extend_schema(tags=["routing"], responses=WebhookSerializer)
    def get(self, request: Request) -> Response:
        settings = {"url": seerr.webhook_url(request), "secret": seerr.webhook_secret()}
        return Response(settings, headers={"Cache-Control": "no-store"})


class RotateSecret(APIView):
    """Replace the secret. The old one stops working at once. Admins only."""

    permission_classes = [IsAdmin]

    @extend_schema(tags=["routing"], request=None, responses=WebhookSerializer)
    def post(self, request: Request) -> Response:
        return Response({"url": seerr.webhook_url(request), "secret": seerr.rotate_secret()})


class SeerrWebhook(APIView):
    """Seerr's default JSON, with the secret as the whole Authorization header. 202 if it queued a request."""

    authentication_classes = []
    permission_classes = []

    @extend_schema(
        tags=["routing"], request=OpenApiTypes.OBJECT, responses=dict.fromkeys((200, 202), WebhookReceiptSerializer)
    )
    def post(self, request: Request) -> Response:
        if not seerr.is_secret(request.headers.get("Authorization", "")):
            raise WrongSecret
        queued = seerr.receive(request.data)
        return Response({"queued": bool(queued), "task_id": queued and queued.pk}, 202 if queued else 200)
