"""The index. All of it can be made again from messages, diffs and merges."""

from django.db import models

from kandev_sessions.models import Session
from kandev_tasks.models import Task


class Indexed(models.Model):
    """A row that the database's text search covers, through what the first migration adds to its table.

    Rows are never updated. A migration that has SQLite remake the table must add its triggers again.
    """

    task = models.ForeignKey(Task, models.CASCADE, related_name="+")
    terms = models.TextField()

    class Meta:
        abstract = True


class IndexedMessage(Indexed):
    # The message's id. With a foreign key, Django would load each message of a session to delete it.
    id = models.BigIntegerField(primary_key=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="+")


class ChangedPath(Indexed):
    path = models.TextField()
    # Blank for a path of the diff that is not merged yet.
    merge_id = models.CharField(max_length=64, blank=True)


class MessageCursor(models.Model):
    """How far a session's conversation is indexed."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="search_cursor")
    revision = models.PositiveBigIntegerField()


class PathCursor(models.Model):
    """Which of a task's paths are indexed."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="search_cursor")
    # Its diff's paths, as they were then.
    paths = models.JSONField(default=list)
    last_merged_at = models.DateTimeField(null=True)
