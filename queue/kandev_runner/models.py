from django.db import models

from kandev_sessions.models import Session


class Lease(models.Model):
    """One runner's hold on a session. Expiry only lets another runner claim it; a new token is what ends it."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="lease")
    runner = models.CharField(max_length=64)
    token = models.CharField(max_length=36)
    expires_at = models.DateTimeField()


class AgentContext(models.Model):
    """The agent's own side of a session, kept so that a new process can take the conversation up."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    agent_session_id = models.TextField()
    # What the agent offered: [{id, name}], and what it began with.
    models_offered = models.JSONField(default=list)
    has_plan_mode = models.BooleanField(default=False)
    default_model = models.TextField(blank=True)
    default_mode = models.TextField(blank=True)
