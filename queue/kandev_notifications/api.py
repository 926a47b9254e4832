from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import User, signed_in
from kandev.core.api import Choice, Flag, Items, Text, Time, page_of
from kandev.core.errors import Forbidden, Invalid
from kandev.core.events import Event
from kandev.core.resources import Resource
from kandev_notifications import targets
from kandev_notifications.models import MAX_URL, Target
from kandev_notifications.sender import send_test


class NotificationTargetSerializer(serializers.Serializer[Target]):
    id = Text(read_only=True)
    kind = Choice(Target.Kind.values, read_only=True)
    url = Text(max_length=MAX_URL, write_only=True, help_text="An Apprise URL. Only admins set it.")
    user = Text(max_length=150, required=False, help_text="The account's name; the caller's by default.")
    name = Text(max_length=100, required=False, allow_blank=True, help_text="The service's by default.")
    events = Items(
        child=Choice([event.value for event in Event]),
        source="wanted",
        max_length=100,
        required=False,
        allow_null=True,
        help_text="All by default.",
    )
    timezone = Text(max_length=64, required=False, help_text="For times in messages; UTC by default.")
    last_sent_at = Time(read_only=True, allow_null=True)
    failing_since = Time(read_only=True, allow_null=True)
    error = Text(read_only=True, allow_null=True)

    def validate_user(self, name: str) -> User:
        if user := get_user_model().objects.filter(username=name).first():
            return user
        raise serializers.ValidationError(_("There is no account with this name."))

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"events" if name == "wanted" else name: value for name, value in fields.items()}

    def create(self, fields: dict[str, Any]) -> Target:
        request = self.context["request"]
        fields.setdefault("user", signed_in(request))
        return targets.add_url(**fields, **targets.origin_and_language(request))

    def update(self, target: Target, fields: dict[str, Any]) -> Target:
        if "url" in fields and not self.context["request"].user.is_superuser:
            raise Forbidden
        if fields.pop("user", target.user) != target.user:
            raise Invalid(_("A target cannot move to another account. Add a new one."))
        targets.change(target, **fields)
        return Target.objects.filter(pk=target.pk).first() or target


class NotificationTestSerializer(serializers.Serializer[Any]):
    ok = Flag()
    error = Text(allow_null=True)


class TargetViewSet(Resource):
    """Your notification targets. Only admins add one. They also see others' services, but not their browsers."""

    serializer_class = NotificationTargetSerializer
    pagination_class = page_of("targets")
    queryset = Target.objects.none()

    def get_queryset(self) -> QuerySet[Target]:
        return Target.objects.visible_to(signed_in(self.request)).select_related("user")

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not request.user.is_superuser:
            raise Forbidden
        return super().create(request, *args, **kwargs)

    def perform_destroy(self, instance: Target) -> None:
        targets.remove(instance)

    @extend_schema(request=None, responses=NotificationTestSerializer)
    @action(["post"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Send a message now, and say whether the service took it."""
        error = send_test(self.get_object())
        return Response({"ok": error is None, "error": error})
