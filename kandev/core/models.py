from typing import Any

from django.db import models


class Submission(models.Model):
    """A form that was acted on, and where its answer led."""

    digest = models.CharField(primary_key=True, max_length=64)
    location = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)


class Install(models.Model):
    """What tells this database from a copy of it. There is one row, from the first start on."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    # A fingerprint of where the database is stored, which no copy keeps. Blank until a server has started on it.
    mark = models.CharField(max_length=200, blank=True)
    # It is a restored copy, and no admin has resumed it yet.
    is_suspended = models.BooleanField(default=False)


class Written(models.Model):
    class Meta:
        abstract = True

    def write(self, **fields: Any) -> None:
        """Update only these fields, and do nothing if the row was deleted meanwhile."""
        type(self)._default_manager.filter(pk=self.pk).update(**fields)
        for name, value in fields.items():
            setattr(self, name, value)
