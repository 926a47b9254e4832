"""Model fields that hold secrets: plain in Python, and encrypted in the database.

The cipher is AES-SIV, under a key derived from the audio key. It is deterministic, so `filter(key=...)` and unique
constraints work, and the database shows only whether two secrets are equal. An empty value is stored empty.
"""

import hashlib
import hmac
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.conf import settings
from django.db import migrations, models, transaction
from django.db.models import lookups
from django.db.models.query_utils import DeferredAttribute

from kandev.core.errors import Conflict
from kandev.core.stored_text import sentence

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    Field = models.Field[Any, Any]
    CharField = models.CharField[str, str]
    JSONField = models.JSONField[Any, Any]
else:
    Field, CharField, JSONField = models.Field, models.CharField, models.JSONField

VERSION = "1:"


class WrongKey(Conflict):
    code = "SECRET_UNREADABLE"
    message = sentence(
        "core.wrong_key",
        "A saved secret was encrypted with another audio key. Start Kandev with its earlier KANDEV_AUDIO_KEY or "
        "audio.key, or enter the secret again.",
    )


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value that the key does not open, so that its row still loads, and is saved back as it was."""

    stored: str


def seal(plain: str) -> str:
    if not plain:
        return ""
    return VERSION + urlsafe_b64encode(_cipher(settings.AUDIO_KEY).encrypt(plain.encode(), None)).decode()


def unseal(stored: str) -> str | Unreadable:
    if not stored:
        return ""
    from cryptography.exceptions import InvalidTag

    try:
        return _cipher(settings.AUDIO_KEY).decrypt(urlsafe_b64decode(stored.removeprefix(VERSION)), None).decode()
    except (InvalidTag, ValueError):
        return Unreadable(stored)


def is_readable(row: models.Model, name: str) -> bool:
    """Check whether the audio key decrypts this field, for a page that must open even if it does not."""
    try:
        getattr(row, name)
    except WrongKey:
        return False
    return True


def any_unreadable() -> bool:
    """Check whether the database holds a secret that the audio key does not decrypt."""
    return any(isinstance(value, Unreadable) for value in stored_secrets())


def stored_secrets() -> Iterator[object]:
    """Yield the value of each encrypted field in the database: a string, a dict or an `Unreadable`."""
    fields = (field for model in apps.get_models() for field in model._meta.fields if isinstance(field, _Encrypted))
    return (value for field in fields for value in field.model._base_manager.values_list(field.name, flat=True))


@lru_cache(maxsize=1)
def _cipher(audio_key: str) -> "AESSIV":
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(hmac.digest(audio_key.encode(), b"kandev.secrets", hashlib.sha512))


class _Checked(DeferredAttribute):
    def __get__(self, instance: Any, cls: Any = None) -> Any:
        value = super().__get__(instance, cls)
        if isinstance(value, Unreadable):
            raise WrongKey
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        instance.__dict__[self.field.attname] = value


class _Encrypted(Field):
    descriptor_class = _Checked

    def as_text(self, value: Any) -> str:
        return str(value)

    def from_text(self, text: str) -> Any:
        return text

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        opened = None if value is None else unseal(value)
        return self.from_text(opened) if isinstance(opened, str) else opened

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        held = model_instance.__dict__.get(self.attname)
        return held if isinstance(held, Unreadable) else super().pre_save(model_instance, add)

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str | None:
        if isinstance(value, Unreadable):
            return value.stored
        return None if value is None else seal(self.as_text(value))

    def value_from_object(self, obj: models.Model) -> Any:
        return super().value_from_object(obj) if is_readable(obj, self.attname) else self.from_text("")

    def value_to_string(self, obj: models.Model) -> Any:
        """Return the value for a dump. An unreadable one raises, so that it is not dumped as empty."""
        return getattr(obj, self.attname)

    def get_lookup(self, lookup_name: str) -> Any:
        return {"exact": lookups.Exact, "in": lookups.In, "isnull": lookups.IsNull}.get(lookup_name)

    def get_transform(self, lookup_name: str) -> Any:
        return None


class EncryptedText(_Encrypted, CharField):
    """An encrypted string. `max_length` limits the plain text."""


class EncryptedDict(_Encrypted, JSONField):
    def as_text(self, value: Any) -> str:
        return json.dumps(value) if value else ""

    def from_text(self, text: str) -> Any:
        return json.loads(text or "{}")


def encrypting(table: str, column: str, alter: migrations.AlterField) -> list[migrations.operations.base.Operation]:
    """Return the migration operations that turn a column of plain values into an encrypted field."""

    def rewrite(editor: Any, convert: Any) -> None:
        with editor.connection.cursor() as cursor:
            cursor.execute(f'SELECT id, "{column}" FROM "{table}"')
            changed = [(convert(value), pk) for pk, value in cursor.fetchall()]
            cursor.executemany(f'UPDATE "{table}" SET "{column}" = %s WHERE id = %s', changed)

    def opened(stored: str) -> str:
        if isinstance(plain := unseal(stored), Unreadable):
            raise WrongKey
        return plain or ("{}" if isinstance(alter.field, EncryptedDict) else "")

    def sealed(plain: str) -> str:
        return seal("" if isinstance(alter.field, EncryptedDict) and plain == "{}" else plain)

    return [
        migrations.RunPython(_leave_no_copies, migrations.RunPython.noop),
        alter,
        migrations.RunPython(
            lambda apps, editor: rewrite(editor, sealed), lambda apps, editor: rewrite(editor, opened)
        ),
    ]


def _leave_no_copies(apps: Any, editor: Any) -> None:
    """Make SQLite erase the plain values, which it would keep in freed pages and until the next WAL checkpoint."""
    database = editor.connection
    if database.vendor == "sqlite":
        database.cursor().execute("PRAGMA secure_delete=ON")
        transaction.on_commit(lambda: database.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)"), database.alias)
