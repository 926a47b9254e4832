from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.http import HttpRequest

from kandev.accounts.models import Token, User
from kandev.core.admin import Inspection


@admin.register(User)
class AccountAdmin(UserAdmin):  # type: ignore[type-arg]
    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        """Accounts are deactivated instead, which keeps their name on what they wrote."""
        return False


@admin.register(Token)
class TokenAdmin(Inspection):
    list_display = ["user", "label", "created_at"]
