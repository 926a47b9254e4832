from typing import ClassVar

from django.db import models

from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Workspace


class Lease(models.Model):
    """One runner's right to write for a session. Expiry only lets another runner claim it; a new token ends it."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="lease")
    runner = models.CharField(max_length=64)
    token = models.CharField(max_length=36)
    expires_at = models.DateTimeField()


class AgentContext(models.Model):
    """The agent's own side of a session, kept so that a new process can resume the conversation."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    agent_session_id = models.TextField()
    # What the agent began with.
    default_model = models.TextField(blank=True)
    default_mode = models.TextField(blank=True)
    # By the id of each model that it has used.
    default_efforts = models.JSONField(default=dict)


class Offer(models.Model):
    """What an agent offered when it last started in a workspace or, with none, in its test."""

    agent = models.ForeignKey(AgentProfile, models.CASCADE, related_name="offers", db_index=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="+")
    saved_at = models.DateTimeField(auto_now=True)
    # Each of these two is [{id, name}].
    models_offered = models.JSONField(default=list)
    modes = models.JSONField(default=list)
    default_model = models.TextField(blank=True)
    # By model: {default, levels: [{id, name}]}.
    efforts = models.JSONField(default=dict)
    has_plan_mode = models.BooleanField(default=False)
    # [{name, description, hint}]
    commands = models.JSONField(default=list)

    class Meta:
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["agent", "workspace"], name="one_offer_per_workspace"),
            models.UniqueConstraint(fields=["agent"], condition=models.Q(workspace=None), name="one_tested_offer"),
        ]

    @property
    def is_known(self) -> bool:
        return bool(self.agent_id)
