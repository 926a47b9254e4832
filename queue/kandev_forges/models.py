from collections.abc import Collection
from copy import copy
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Self

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from kandev.core.encrypted import EncryptedText
from kandev.core.models import Written
from kandev.core.stored_text import from_columns, translated
from kandev.core.text import new_id
from kandev_forges import sentences
from kandev_tasks.models import Step, Task, Workspace

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

CHECKS_APPEAR_IN = timedelta(minutes=3)
MOST_HEADS = 100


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

    class WatchTrouble(models.TextChoices):
        DENIED = "denied"
        TRUST = "trust"
        UNREAD = "unread"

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
    # Why the last look at its issues fell short, with the login or the error that it is about.
    watch_trouble = models.CharField(max_length=10, choices=WatchTrouble, blank=True)
    watch_detail = models.TextField(blank=True)
    watch_detail_parts = models.JSONField(null=True)
    follows_up = models.BooleanField(default=False)
    max_rounds = models.PositiveSmallIntegerField(default=5)
    # Logins, beside those of the people who may write.
    trusted_users = models.JSONField(default=list)
    saved_at = models.DateTimeField(default=timezone.now)
    # Why its last call failed, since when that has been so, and until when it is left alone.
    trouble = models.CharField(max_length=10, choices=Trouble, blank=True)
    troubled_at = models.DateTimeField(null=True)
    retry_at = models.DateTimeField(null=True)

    # Not stored. Off for calls whose failure must not stop the forge's others.
    backs_off_if_away = True
    # Not stored. After `at`, the address that the token was given for.
    own_url = ""

    class Meta:
        db_table = "kandev_workflow_forge"

    def at(self, address: str) -> Self:
        """Return a copy for another repository on the same site, or for its own with no address. Never save it."""
        other = copy(self)
        other.url, other.own_url = address or self.url, self.own_url or self.url
        return other

    @property
    def is_backing_off(self) -> bool:
        return self.retry_at is not None and self.retry_at > timezone.now()

    @property
    def problem(self) -> str:
        texts: dict[str, StrOrPromise] = {
            self.Trouble.TOKEN: sentences.BAD_TOKEN,
            self.Trouble.AWAY: sentences.AWAY,
            self.Trouble.LIMIT: sentences.LIMIT_REACHED,
        }
        return texts[self.trouble] % self.url if self.trouble else self._watch_problem()

    def _watch_problem(self) -> str:
        if not (self.watch_label and self.watch_trouble):
            return ""
        if self.watch_trouble == self.WatchTrouble.DENIED:
            return _("The token may not read the issues of %s, so the label is not watched.") % self.url
        if self.watch_trouble == self.WatchTrouble.UNREAD:
            cause = translated(from_columns(self.watch_detail, self.watch_detail_parts))
            return _("Some labelled issues could not be read. Kandev keeps trying. %s") % cause
        text = _(
            "The forge does not say whether %s may write, so their label made no task. An admin can add them to "
            "Trusted users under Edit steps, Forge."
        )
        return text % self.watch_detail


class WatchedIssue(Written):
    """An issue that has had the watched label. It outlasts its task, so that only a new labelling makes another."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    address = models.CharField(max_length=600)
    number = models.PositiveBigIntegerField()
    label = models.CharField(max_length=100)
    # The forge's id of the trusted person's labelling that was acted on.
    labelling = models.CharField(max_length=64, blank=True)
    # Stands for the issue as it was last looked at.
    seen = models.CharField(max_length=100, blank=True)
    # It was open and had the label.
    is_listed = models.BooleanField(default=True)

    class Meta:
        constraints: ClassVar = [models.UniqueConstraint(fields=["workspace", "address"], name="one_row_per_issue")]


class PullRequestQuerySet(models.QuerySet["PullRequest"]):
    def unfinished(self) -> Self:
        """Select those about which the forge has more to say."""
        states = PullRequest.State
        return self.filter(models.Q(state=states.OPEN) | models.Q(state=states.MERGED, has_landed=False))

    def followed(self) -> Self:
        """Select also the closed ones of tasks that are not done, since they may be reopened."""
        return self.unfinished() | self.filter(state=PullRequest.State.CLOSED, task__step__is_done=False)

    def foremost(self, task_ids: Collection[str]) -> dict[str, "PullRequest"]:
        """Map each task to the one that its card shows: an open one before a closed one, and that before a merged."""
        order = {"merged": 0, "closed": 1, "open": 2}
        rows = reversed(self.filter(task__in=task_ids))
        return {row.task_id: row for row in sorted(rows, key=lambda row: (order[row.state], row.has_trouble))}


class PullRequest(Written):
    """A task's latest for one repository. It is claimed before the forge is called, and numbered once that answers."""

    class State(models.TextChoices):
        OPEN = "open", pgettext_lazy("pull request", "open")
        MERGED = "merged", pgettext_lazy("pull request", "merged")
        CLOSED = "closed", pgettext_lazy("pull request", "closed")

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    task = models.ForeignKey(
        Task, models.CASCADE, related_name="pull_requests", related_query_name="pull_request", db_index=False
    )
    # That of its worktree, and its repository's page. Both are blank for a task with one repository.
    prefix = models.TextField(blank=True)
    address = models.CharField(max_length=500, blank=True)
    token = models.CharField(max_length=64, default=new_id)
    claimed_at = models.DateTimeField(default=timezone.now)
    number = models.PositiveBigIntegerField(null=True)
    url = models.TextField(blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    # It is merged, and the local base has its work.
    has_landed = models.BooleanField(default=False)
    # It was merged with all of the task's work, which ended the task before the local base could have that.
    ended_early = models.BooleanField(default=False)
    # It is the latest to be merged, and the task has yet to be moved to its step for done tasks.
    done_due = models.BooleanField(default=False)
    # Its last commit, and since when that has been known.
    head = models.CharField(max_length=64, blank=True)
    head_at = models.DateTimeField(default=timezone.now)
    # The heads before that one, by which a force-push is known.
    former_heads = models.JSONField(default=list)
    # The last of them had checks, so some are expected.
    had_checks = models.BooleanField(default=False)
    # What Kandev last pushed. The forge takes a moment to show it.
    pushed_commit = models.CharField(max_length=64, blank=True)
    # The state of the task's files when they were last compared with `head`, and whether that has all of them.
    compared_state = models.CharField(max_length=64, blank=True)
    has_files = models.BooleanField(default=True)
    has_conflict = models.BooleanField(default=False)
    checks = models.JSONField(default=list)
    reviews = models.JSONField(default=list)
    # Why it could not be read, and why a reply could not be posted or a round begun.
    problem = models.TextField(blank=True)
    problem_parts = models.JSONField(null=True)
    loop_problem = models.TextField(blank=True)
    loop_problem_parts = models.JSONField(null=True)
    # The last notification of its status, which a forge that comes and goes must not repeat.
    notified = models.TextField(blank=True)
    checked_at = models.DateTimeField(default=timezone.now)

    objects = PullRequestQuerySet.as_manager()

    class Meta:
        db_table = "kandev_workflow_pullrequest"
        ordering: ClassVar = ["prefix"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "prefix"], name="one_request_per_repository")]

    @property
    def name(self) -> str:
        return self.prefix.removesuffix("/")

    @property
    def has_trouble(self) -> bool:
        return self.has_conflict or self.check_result == "failed" or self.verdict == "changes_requested"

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
    def is_open(self) -> bool:
        return self.number is not None and self.state == self.State.OPEN

    @property
    def last_problem(self) -> str:
        if self.problem:
            return from_columns(self.problem, self.problem_parts)
        return from_columns(self.loop_problem, self.loop_problem_parts) if self.is_open and self.loop_problem else ""

    @property
    def is_outdated(self) -> bool:
        """Say whether the task has work that this open request lacks, and so do its checks and reviews."""
        diff = getattr(self.task, "diff_status", None) if self.is_open else None
        return diff is not None and self.lacks(diff.state)

    @property
    def expects_checks(self) -> bool:
        return self.had_checks and not self.checks and self.head_at > timezone.now() - CHECKS_APPEAR_IN

    def with_head(self, head: str) -> dict[str, Any]:
        """Return the fields to write when it gets another head."""
        return {
            "head": head,
            "head_at": timezone.now(),
            "former_heads": [*self.former_heads, *self.head.split()][-MOST_HEADS:],
            "had_checks": bool(self.checks) or self.expects_checks,
        }

    def lacks(self, state: str) -> bool:
        """Say whether files of this state have work that is not pushed. It is False while either is unknown."""
        return bool(state and self.compared_state) and (state != self.compared_state or not self.has_files)


class Feedback(Written):
    """A failed check, a comment or a conflict of a pull request, and how far it has been handled."""

    class Kind(models.TextChoices):
        CHECK = "check"
        COMMENT = "comment"
        CONFLICT = "conflict"

    class Stage(models.TextChoices):
        NEW = "new"
        REMOVED = "removed"  # its prompt was taken out of the queue, so only a person sends it again
        SENT = "sent"
        REPLY_DUE = "reply_due"
        REPLYING = "replying"  # the forge may have the reply
        REPLIED = "replied"
        DONE = "done"

    UNSENT = (Stage.NEW, Stage.REMOVED)

    pull_request = models.ForeignKey(PullRequest, models.CASCADE, related_name="feedback", db_index=False)
    kind = models.CharField(max_length=10, choices=Kind)
    # The forge's own id. That of a check or a conflict holds for one commit, which is `head`.
    key = models.TextField()
    head = models.CharField(max_length=64, blank=True)
    # The check's name, the author's, or that of the branch that it conflicts with.
    name = models.TextField(blank=True)
    text = models.TextField(blank=True)
    # A check's address, or a comment's file and line.
    place = models.TextField(blank=True)
    # What the client takes for a check's log, or for a reply in a comment's thread.
    handle = models.TextField(blank=True)
    verdict = models.CharField(max_length=20, blank=True)
    is_trusted = models.BooleanField(default=False)
    # The forge still lists it, as failing or unresolved.
    is_open = models.BooleanField(default=True)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.NEW)
    sent_at = models.DateTimeField(null=True)
    # The request's head at that time.
    sent_head = models.CharField(max_length=64, blank=True)
    # The forge followed up when it was sent, so a push and a reply are owed.
    is_followed = models.BooleanField(default=False)
    reply = models.TextField(blank=True)
    # In the reply's text, by which that is found after a lost answer.
    token = models.CharField(max_length=64, default=new_id)
    claimed_at = models.DateTimeField(null=True)

    class Meta:
        ordering: ClassVar = ["id"]
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["pull_request", "key", "head"], name="one_row_per_feedback")
        ]

    @property
    def is_unsent(self) -> bool:
        return self.stage in self.UNSENT

    @property
    def link(self) -> str:
        return self.place if self.kind == self.Kind.CHECK and self.place.startswith(("https://", "http://")) else ""

    @property
    def heading(self) -> str:
        """Return what begins its part of a prompt. The agent's reply names the number."""
        return f"## {'Failed check' if self.kind == self.Kind.CHECK else self.kind.capitalize()} {self.pk}\n\n"


class PushFailure(models.Model):
    """Why Kandev could not push a task or open its pull request by itself, and when it tries again."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="push_failure")
    # It stands only while the task has neither moved nor changed.
    generation = models.PositiveIntegerField()
    state = models.CharField(max_length=64, blank=True)
    problem = models.TextField()
    problem_parts = models.JSONField(null=True)
    # It holds a program's output, which goes into no notification.
    is_output = models.BooleanField(default=False)
    # The forge or the remote is away, which may pass.
    may_pass = models.BooleanField(default=False)
    tries = models.PositiveIntegerField(default=1)
    failed_at = models.DateTimeField(default=timezone.now)
    retry_at = models.DateTimeField()

    @property
    def coded_problem(self) -> str:
        return from_columns(self.problem, self.problem_parts)
