from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.http import HttpRequest
from django.utils.translation import gettext_noop

from kandev.accounts.models import Token, User
from kandev.core.admin import Inspection, ModelAdmin

# On the admin's index. django-axes has no catalog in our languages.
AXES_NAMES = [gettext_noop("access attempts"), gettext_noop("access failures"), gettext_noop("access logs")]


@admin.register(User)
class AccountAdmin(ModelAdmin, UserAdmin):  # type: ignore[type-arg]
    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        # Or the last admin could lock everybody out.
        own_rights = ["is_active", "is_staff", "is_superuser"] if obj == request.user else []
        return ["last_login", "date_joined", *own_rights]

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        """Forbid deletion. Accounts are deactivated instead, which keeps their name on what they wrote."""
        return False


@admin.register(Token)
class TokenAdmin(Inspection):
    list_display = ["user", "label", "created_at"]
