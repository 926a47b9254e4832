from django.db import models


class Submission(models.Model):
    """A form that was acted on, and where its answer led."""

    digest = models.CharField(primary_key=True, max_length=64)
    location = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
