from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.http import HttpRequest

from kandev.core.stale_edits import EditForm

if TYPE_CHECKING:
    StockAdmin = admin.ModelAdmin[Any]
else:
    StockAdmin = admin.ModelAdmin


class ModelAdmin(StockAdmin):
    """Its forms change only what the person changed."""

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        form = super().get_form(request, obj, change=change, **options)
        return type(form.__name__, (EditForm, form), {}) if obj else form


class Inspection(ModelAdmin):
    """Read-only, for rows whose writes have rules that the admin's stock forms would skip."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
