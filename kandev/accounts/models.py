from typing import Any, ClassVar

from axes.models import AccessAttempt
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import sign_ins_ended
from kandev.core.senders import RESERVED_NAMES
from kandev.core.wakeups import REMOVED_MEMBERS_TOPIC, account_topic, announce


class User(AbstractUser):
    """An admin is a superuser."""

    language = models.CharField(_("language"), max_length=10, blank=True)
    # When it was last deactivated or reactivated. No cookie from before that is taken.
    sign_ins_ended_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name, verbose_name_plural = _("account"), _("accounts")
        constraints: ClassVar = [
            models.CheckConstraint(
                name="username_is_not_reserved",
                condition=~Q(*(Q(username__iexact=name) for name in RESERVED_NAMES), _connector=Q.OR),
                violation_error_message=_("“agent” and “workflow” are reserved. Choose another name."),
            )
        ]

    @transaction.atomic
    def save(self, *args: Any, kept_session: Any = None, **kwargs: Any) -> None:
        """Save, and revoke the credentials that the change outdates, except the browser's with `kept_session`.

        It is done here because Django's admin and commands also deactivate accounts and set passwords.
        """
        has_new_password = self._password is not None  # type: ignore[attr-defined]
        stored = User.objects.filter(pk=self.pk)
        # Either way: a token that was issued during the deactivation must not work afterwards.
        is_toggled = "is_active" in (kwargs.get("update_fields") or ["is_active"]) and bool(
            stored.exclude(is_active=self.is_active)
        )
        super().save(*args, **kwargs)
        if is_toggled:
            self.sign_ins_ended_at = timezone.now()
            stored.update(sign_ins_ended_at=self.sign_ins_ended_at)
            self.tokens.all().delete()
        if is_toggled or has_new_password:
            sign_ins_ended.send(User, user=self, kept_session=kept_session)
        announce(account_topic(self.pk))
        if not self.is_active:
            announce(REMOVED_MEMBERS_TOPIC)
        if has_new_password:
            AccessAttempt.objects.filter(username=self.username).delete()

    def get_session_auth_hash(self) -> str:
        of_password = super().get_session_auth_hash()
        if self.sign_ins_ended_at is None:
            return of_password
        return salted_hmac(of_password, self.sign_ins_ended_at.isoformat(), algorithm="sha256").hexdigest()

    def clean(self) -> None:
        super().clean()
        names = dict(User.objects.values_list("pk", "username"))
        # No constraint, since older installs may hold such a pair. Nor `iexact`, which on SQLite knows only ASCII.
        if self.username and self.username not in names.values():
            names.pop(self.pk, None)
            if twin := next((name for name in names.values() if name.casefold() == self.username.casefold()), None):
                text = _("There is an account named “%(name)s”. Names must differ in more than their capitals.")
                raise ValidationError({"username": text % {"name": twin}})


class Token(models.Model):
    """An API token. Only its hash is kept; deleting the row revokes it."""

    class Scope(models.TextChoices):
        ALL = "", _("Do all that you can")
        READ = "read", _("Read only")
        SEND = "send", _("Send prompts in one workspace")
        RECORD = "record", _("Upload recordings")
        ROUTING = "routing", _("Route media requests")

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(_("label"), max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    scope = models.CharField(max_length=20, choices=Scope, blank=True)
    # For the scope `send`.
    workspace = models.ForeignKey("kandev_tasks.Workspace", models.CASCADE, null=True, blank=True, related_name="+")
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name, verbose_name_plural = _("token"), _("tokens")

    def __str__(self) -> str:
        return self.label or f"#{self.pk}"

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()
