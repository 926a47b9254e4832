from typing import Any

from django.shortcuts import get_object_or_404
from django.utils.translation import gettext_lazy as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import IsAdmin, Text, validated
from kandev.core.errors import Refusal
from kandev_routing import seerr, seerr_connection, stand_in
from kandev_routing.api.base import Strict
from kandev_routing.models import SeerrConnection


class WrongSecret(Refusal):
    code = "UNAUTHORIZED"
    status = 401
    message = _("Send the webhook's secret, and nothing else, as the Authorization header.")


class WebhookSerializer(serializers.Serializer[Any]):
    url = Text()
    secret = Text()
    stand_in_key = Text(help_text="The API key of the stand-in for Radarr and Sonarr. It follows the secret.")


def _settings(request: Request, secret: str) -> dict[str, str]:
    return {"url": seerr.webhook_url(request), "secret": secret, "stand_in_key": stand_in.key_for(secret)}


class SeerrConnectionSerializer(Strict):
    class Meta:
        model = SeerrConnection
        fields = ("url", "api_key", "caught_up_to")
        extra_kwargs = {"api_key": {"write_only": True}}


class WebhookReceiptSerializer(serializers.Serializer[Any]):
    queued = serializers.BooleanField()
    task_id = serializers.IntegerField(allow_null=True)


class WebhookSettings(APIView):
    """Get what to paste into Seerr. Admins only.

    The stand-in's URL bases are `/api/stand-in/radarr` and `/api/stand-in/sonarr`.
    """

    permission_classes = [IsAdmin]

    @extend_schema(tags=["routing"], responses=WebhookSerializer)
    def get(self, request: Request) -> Response:
        return Response(_settings(request, seerr.get_or_create_secret()), headers={"Cache-Control": "no-store"})


class RotateSecret(APIView):
    """Replace the secret. The old one stops working at once. Admins only."""

    permission_classes = [IsAdmin]

    @extend_schema(tags=["routing"], request=None, responses=WebhookSerializer)
    def post(self, request: Request) -> Response:
        return Response(_settings(request, seerr.rotate_secret()))


@extend_schema(tags=["routing"])
class Connection(APIView):
    """The optional connection that picks up requests which the webhook missed. Admins only."""

    permission_classes = [IsAdmin]
    serializer_class = SeerrConnectionSerializer

    def get(self, request: Request) -> Response:
        return Response(SeerrConnectionSerializer(get_object_or_404(SeerrConnection)).data)

    def put(self, request: Request) -> Response:
        saved = seerr_connection.save_connection(**validated(SeerrConnectionSerializer, request.data))
        return Response(SeerrConnectionSerializer(saved).data)

    def delete(self, request: Request) -> Response:
        seerr_connection.delete_connection()
        return Response(status=204)


class SeerrWebhook(APIView):
    """Take Seerr's default JSON, with the secret as the whole Authorization header.

    `MEDIA_APPROVED` and `MEDIA_AUTO_APPROVED` queue a request once, with 202. `MEDIA_DECLINED` cancels it if it is
    pending. Any other notification, and a repeat, gets 200.
    """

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
