from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from kandev.core.accounts import signed_in
from kandev.core.admin import Inspection
from kandev_queue.models import Entry, QueueSettings, Turn
from kandev_queue.policy import save_settings
from kandev_sessions.models import Session


@admin.register(QueueSettings)
class QueueSettingsAdmin(Inspection):
    list_display = ["__str__", "capacity", "merge_enabled", "auto_merge_enabled"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return signed_in(request).is_superuser

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [] if settings.QUEUE_MAX_PER_SESSION is None else ["max_per_session"]

    def save_model(self, request: HttpRequest, obj: QueueSettings, form: Any, change: bool) -> None:
        save_settings(**{name: form.cleaned_data[name] for name in form.changed_data})


class OwnSessions(Inspection):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).filter(session__in=Session.objects.visible_to(signed_in(request)))


@admin.register(Entry)
class EntryAdmin(OwnSessions):
    list_display = ["id", "session", "state", "queued_by", "queued_at"]


@admin.register(Turn)
class TurnAdmin(OwnSessions):
    list_display = ["task", "generation", "opened_at", "sent_at", "outcome"]
    list_filter = ["outcome"]
