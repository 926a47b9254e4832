from typing import Any

from django.db import models
from django.utils.translation import gettext_lazy as _
from rest_framework import permissions, serializers
from rest_framework.request import Request

from kandev.core.api import Choice, Flag, Text, Time
from kandev_routing.errors import MayNotClassify
from kandev_routing.models import CLASSIFY


class MayClassify(permissions.BasePermission):
    message = MayNotClassify.message

    def has_permission(self, request: Request, view: Any) -> bool:
        return request.user.has_perm(CLASSIFY)


class Strict(serializers.ModelSerializer[Any]):
    """Builds its fields from Kandev's strict ones."""

    serializer_choice_field = Choice
    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        models.BooleanField: Flag,
        models.CharField: Text,
        models.DateTimeField: Time,
    }


class Reference(serializers.PrimaryKeyRelatedField[Any]):
    """A foreign key by id. DRF's own field echoes an unknown id in its error, and rounds 1.5 down."""

    default_error_messages = {"does_not_exist": _("Nothing has this id.")}

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(serializers.IntegerField().run_validation(data))


class WaitSerializer(serializers.Serializer[Any]):
    wait = Flag(default=True, help_text="With false, the answer is 202 once it is saved, and history has the outcome.")
