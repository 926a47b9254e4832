from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from kandev.core.accounts import signed_in
from kandev.core.admin import Inspection, ModelAdmin
from kandev_sessions.models import DiscordTie, Session


@admin.register(Session)
class SessionAdmin(Inspection):
    list_display = ["id", "kind", "title", "started_at", "ended_at"]
    list_filter = ["kind"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        return Session.objects.visible_to(signed_in(request)).order_by("-started_at")


@admin.register(DiscordTie)
class DiscordTieAdmin(ModelAdmin):
    list_display = ["discord_user_id", "user"]
