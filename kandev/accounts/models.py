from typing import Any, ClassVar

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import RESERVED_NAMES
from kandev.core.wakeups import LEAVERS_TOPIC, account_topic, announce


class User(AbstractUser):
    """An admin is a superuser."""

    language = models.CharField(_("language"), max_length=10, blank=True)

    class Meta:
        constraints: ClassVar = [
            models.CheckConstraint(
                name="username_is_not_reserved",
                condition=~Q(*(Q(username__iexact=name) for name in RESERVED_NAMES), _connector=Q.OR),
                violation_error_message=_("“agent” and “workflow” are reserved. Choose another name."),
            )
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        # Here, because Django's admin and commands also deactivate accounts and set passwords.
        announce(account_topic(self.pk))
        if not self.is_active:
            announce(LEAVERS_TOPIC)


class Token(models.Model):
    """An API token. Only its hash is kept; deleting the row revokes it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(_("label"), max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.label or f"#{self.pk}"
