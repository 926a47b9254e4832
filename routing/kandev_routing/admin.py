from django.contrib import admin

from kandev.core.admin import Inspection
from kandev_routing.models import Classification, Library, MediaRequest, Observation, Rule, Server


@admin.register(Server)
class ServerAdmin(Inspection):
    list_display = ["name", "kind", "url", "is_active"]
    exclude = ["api_key"]


@admin.register(Library)
class LibraryAdmin(Inspection):
    list_display = ["name", "media_type", "server", "root_folder_path", "is_active"]
    list_select_related = ["server"]


@admin.register(Rule)
class RuleAdmin(Inspection):
    list_display = ["name", "library", "is_automatic", "is_active"]


@admin.register(MediaRequest)
class MediaRequestAdmin(Inspection):
    list_display = ["title", "year", "media_type", "requester", "status", "created_at"]
    list_filter = ["status", "media_type"]
    search_fields = ["title"]


@admin.register(Classification)
class ClassificationAdmin(Inspection):
    list_display = ["request", "library_name", "routing", "method", "operator", "recorded_at"]
    list_filter = ["routing", "method"]
    list_select_related = ["request", "operator"]


@admin.register(Observation)
class ObservationAdmin(Inspection):
    list_display = ["classification", "action", "reason", "operator", "observed_at"]
    list_select_related = ["classification__request", "operator"]
