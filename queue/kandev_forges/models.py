from django.db import models
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from kandev.core.encrypted import EncryptedText
from kandev.core.models import Written
from kandev.core.text import new_id
from kandev_tasks.models import Step, Task, Workspace


class Forge(Written):
    """Where a workspace's issues come from, and its pull requests are opened."""

    class Kind(models.TextChoices):
        GITHUB = "github", "GitHub"
        GITLAB = "gitlab", "GitLab"
        GITEA = "gitea", "Gitea / Forgejo"

    class Trouble(models.TextChoices):
        TOKEN = "token"
        AWAY = "away"
        LIMIT = "limit"

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="forge")
    kind = models.CharField(max_length=10, choices=Kind)
    # The repository's page.
    url = models.CharField(max_length=500)
    # For a GitLab that is served under a path: how many parts of the address that path has.
    site_depth = models.PositiveSmallIntegerField(default=0)
    token = EncryptedText(max_length=1000)
    watch_label = models.CharField(max_length=100, blank=True)
    watch_step = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")
    watched_at = models.DateTimeField(null=True)
    follows_up = models.BooleanField(default=False)
    max_rounds = models.PositiveSmallIntegerField(default=5)
    # Logins, beside those of the people who may write.
    trusted_users = models.JSONField(default=list)
    saved_at = models.DateTimeField(default=timezone.now)
    # Why its last call failed, since when that has been so, and until when it is left alone.
    trouble = models.CharField(max_length=10, choices=Trouble, blank=True)
    troubled_at = models.DateTimeField(null=True)
    retry_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "kandev_workflow_forge"

    @property
    def is_backing_off(self) -> bool:
        return self.retry_at is not None and self.retry_at > timezone.now()

    @property
    def problem(self) -> str:
        texts: dict[str, str] = {
            self.Trouble.TOKEN: _(
                "%s does not accept the token. An admin can paste a new one under Edit steps, Forge."
            ),
            self.Trouble.AWAY: _("%s does not answer. Kandev keeps trying."),
            self.Trouble.LIMIT: _("The rate limit of %s is used up. Kandev goes on when it resets."),
        }
        return texts[self.trouble] % self.url if self.trouble else ""


class PullRequest(models.Model):
    """A task's latest pull request. It is claimed before the forge is called, and numbered once that answers."""

    class State(models.TextChoices):
        OPEN = "open", pgettext_lazy("pull request", "open")
        MERGED = "merged", pgettext_lazy("pull request", "merged")
        CLOSED = "closed", pgettext_lazy("pull request", "closed")

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="pull_request")
    token = models.CharField(max_length=64, default=new_id)
    claimed_at = models.DateTimeField(default=timezone.now)
    number = models.PositiveBigIntegerField(null=True)
    url = models.TextField(blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    # It is merged, and the local base has its work.
    has_landed = models.BooleanField(default=False)
    checks = models.JSONField(default=list)
    reviews = models.JSONField(default=list)
    problem = models.TextField(blank=True)
    checked_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "kandev_workflow_pullrequest"

    @property
    def marker(self) -> str:
        """Return the comment in its description by which it is found after a lost answer."""
        return f"<!-- kandev {self.token} -->"

    @property
    def check_result(self) -> str:
        results = {check["result"] for check in self.checks}
        return next((worst for worst in ("failed", "pending", "passed") if worst in results), "")

    @property
    def verdict(self) -> str:
        """Return the worst of the reviewers' last verdicts."""
        last = {review["name"]: review["result"] for review in self.reviews if review["result"]}
        return next((worst for worst in ("changes_requested", "approved") if worst in last.values()), "")

    @property
    def notes(self) -> list[dict[str, str]]:
        """List the failed checks and the comments, which an agent could act on."""
        failed = [check for check in self.checks if check["result"] == "failed"]
        return [*failed, *(review for review in self.reviews if review["text"])]
