"""A task's one status. Every page, notification, schedule and route reads it here. `status_rules.py` has the rules."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from django.db.models import Exists, Max, OuterRef, QuerySet, Subquery
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from kandev.core.stored_text import translated
from kandev_git.file_names import first_few
from kandev_network.models import HostUse
from kandev_queue.holds import Reason
from kandev_queue.models import Entry, QueueState, Turn
from kandev_reviews.models import ReviewStatus
from kandev_reviews.verdicts import opinions_of
from kandev_sessions.models import Message, Session
from kandev_sessions.tool_paths import TaskFolder
from kandev_tasks.models import Task
from kandev_workflow.landings import places
from kandev_workflow.models import Condition, Landing, State, Wait
from kandev_workflow.status_rules import CUT_SHORT, IN_ACTIVE_SESSION, RULE_OF, TIMERS, Rule, rule_of, rules_by_id
from kandev_worktrees.lookups import folder_of
from kandev_worktrees.models import DiffStatus, Merge

DETAIL_IN_REASON = 200
NAMED = 3
FOR_A_PERSON = (State.NEEDS_YOU, State.READY)
GOES_ON = (State.WORKING, State.WAITING)
WENT_WRONG = ("paused", "cut_short", "loop", "no_changes")
TONES = {State.WORKING: "accent", State.WAITING: "info", State.NEEDS_YOU: "warn", State.READY: "ok"}
ICONS = {
    State.IDLE: "circle",
    State.WORKING: "play",
    State.WAITING: "clock",
    State.NEEDS_YOU: "warning",
    State.READY: "changes",
    State.DONE: "check",
    "asks": "shield",
    "plan": "plan",
    "paused": "pause",
    "held": "pause",
    "conflict": "branch",
    "not_merged": "merge",
    "loop": "refresh",
    "no_changes": "thought",
    "answer": "thought",
}


@dataclass(frozen=True)
class Status:
    state: State
    # The rule that gave it.
    cause: str
    label: str
    # Our own words, which may leave the server in a notification.
    headline: str
    # An agent's or a program's words, which may not.
    detail: str = ""
    until: datetime | None = None
    # The session that it is about, if that may not be the current one.
    session_id: str | None = None
    # How many tasks cannot start before a person has seen to this one.
    blocks: int = 0
    # What its sandbox was kept from during a turn that then went wrong.
    refused_hosts: tuple[str, ...] = ()
    # It was in the merge line, and did not land.
    is_back: bool = False

    @property
    def is_plainly_ready(self) -> bool:
        """Say whether its reason adds nothing to the word "Ready"."""
        return self.cause in ("changes", "answer") and not self.is_back

    @property
    def blocking(self) -> str:
        text = ngettext("%(count)d task waits for it.", "%(count)d tasks wait for it.", self.blocks)
        return text % {"count": self.blocks} if self.blocks else ""

    @property
    def reason(self) -> str:
        detail = Truncator(" ".join(self.detail[: DETAIL_IN_REASON * 2].split())).chars(DETAIL_IN_REASON)
        refused = first_few(self.refused_hosts, NAMED)
        hosts = refused and _("Its sandbox may not reach %(host)s.") % {"host": refused}
        after = " ".join(filter(None, (hosts, self.blocking)))
        if after and detail[-1:].isalnum():
            detail += "."
        return " ".join(filter(None, (self.headline, detail, after)))

    @property
    def has_work_ahead(self) -> bool:
        """Say whether it has a turn or prompts to go on with, by itself or once a person has answered."""
        return self.state in GOES_ON or self.cause in ("asks", "silent", "paused")

    @property
    def is_finished(self) -> bool:
        """Say whether a key may approve it. Work that broke off or was stopped takes a press of its own button."""
        return self.state == State.READY or self.cause in ("conflict", "no_changes", "unmerged")

    @property
    def icon(self) -> str:
        return ICONS.get(self.cause) or ICONS[self.state]

    @property
    def tone(self) -> str:
        return "danger" if self.cause in ("cut_short", "tests_failed") else TONES.get(self.state, "")


def status_of(task: Task) -> Status:
    """Return one task's status. For many, call `statuses_of`. A task that has been deleted counts as archived."""
    return explain({task.pk: rule_of(task.pk)})[task.pk]


def statuses_of(task_ids: Collection[str]) -> dict[str, Status]:
    """Return each task's status by its id, in the active language. More tasks at rest take no more queries."""
    return explain(rules_by_id(task_ids)) if task_ids else {}


def explain(rules: Mapping[str, Rule]) -> dict[str, Status]:
    """Turn the tasks' rules into statuses, with a query or two for each cause that has more to say."""
    statuses = {task_id: _plain(rule) for task_id, rule in rules.items()}
    by_reader = defaultdict(list)
    for task_id, rule in rules.items():
        if reader := READERS.get(rule.cause):
            by_reader[reader].append(task_id)
    for reader, task_ids in by_reader.items():
        for task_id, fields in reader(task_ids, rules):
            statuses[task_id] = replace(statuses[task_id], **fields)
    for task_id, count in _count_blocked([key for key, rule in rules.items() if rule.state in FOR_A_PERSON]):
        statuses[task_id] = replace(statuses[task_id], blocks=count)
    for task_id, host in _refused_hosts(rules):
        statuses[task_id] = replace(statuses[task_id], refused_hosts=(*statuses[task_id].refused_hosts, host))
    return statuses


def _plain(rule: Rule) -> Status:
    return Status(rule.state, rule.cause, str(rule.label), str(rule.reason))


def _refused_hosts(rules: Mapping[str, Rule]) -> Iterator[tuple[str, str]]:
    turns = Turn.objects.filter(task=OuterRef("task")).order_by("-pk").values("opened_at")
    # The agent may have had a turn since the test that failed.
    for causes, last in ((WENT_WRONG, turns), (["tests_failed"], turns.filter(outcome=Turn.Outcome.FAILED))):
        if task_ids := [key for key, rule in rules.items() if rule.cause in causes]:
            refused = HostUse.objects.filter(task__in=task_ids, allowed=False, refused_at__gte=Subquery(last[:1]))
            yield from refused.values_list("task", "host")


def _count_blocked(task_ids: list[str]) -> Iterator[tuple[str, int]]:
    """Count the tasks that wait for each of these, directly or through others."""
    workspaces = Task.objects.filter(pk__in=task_ids).values("workspace")
    waits = Wait.objects.filter(is_met=False, task__archived_at=None, task__workspace__in=workspaces)
    waiters = defaultdict(list)
    for waiting, other in waits.order_by().values_list("task", "other") if task_ids else ():
        waiters[other].append(waiting)
    for task_id in waiters.keys() & task_ids:
        found: set[str] = set()
        ahead = [task_id]
        while ahead:
            new = set(waiters.get(ahead.pop(), ())) - found
            found |= new
            ahead += new
        yield task_id, len(found)


Rules = Mapping[str, Rule]
Found = Iterator[tuple[Any, dict[str, Any]]]


def _requests(task_ids: list[str], _rules: Rules) -> Found:
    requests = Message.objects.filter(
        session__task__in=task_ids,
        session__state=Session.State.NEEDS_PERMISSION,
        kind=Message.Kind.PERMISSION,
        status="pending",
    )
    for task_id, session_id, text, data in requests.reverse().values_list("session__task", "session", "text", "data"):
        words = {"label": _("Asks a question"), "headline": _("The agent asks:")}
        if "fields" not in data:
            words = {"headline": _("The agent asks for permission:")}
        detail = TaskFolder(partial(folder_of, task_id)).shorten_request(text, data)
        yield task_id, {**words, "detail": detail, "session_id": session_id}


def _turns(task_ids: list[str], _rules: Rules) -> Found:
    sessions = Session.objects.filter(task__in=task_ids).exclude(state=Session.State.IDLE)
    for task_id, session_id, state, role, agent in sessions.values_list("task", "pk", "state", "role", "agent__name"):
        doing = _("%(agent)s is working.") if role == Session.Role.AUTHOR else _("%(agent)s is reviewing it.")
        headline = doing % {"agent": agent}
        yield task_id, {"label": str(Session.State(state).label), "headline": headline, "session_id": session_id}


def _pauses(task_ids: list[str], _rules: Rules) -> Found:
    held = QueueState.objects.filter(IN_ACTIVE_SESSION, session__task__in=task_ids, auto_run=False, resume_at=None)
    held = held.filter(Exists(Entry.objects.filter(session=OuterRef("session"), state=Entry.State.WAITING)))
    # The current session comes last, and so stands.
    for state in held.select_related("session").order_by("session__is_current"):
        words = {"label": _("Held"), "headline": _("Auto-run is off, so these prompts wait.")}
        if state.paused_reason:
            words = {"headline": state.get_paused_reason_display(), "detail": translated(state.coded_detail)}
        yield state.session.task_id, {**words, "session_id": state.session_id}


def _timers(task_ids: list[str], _rules: Rules) -> Found:
    # The earliest comes last, and so stands.
    for state in TIMERS.filter(session__task__in=task_ids).select_related("session").order_by("-resume_at"):
        figures = translated(state.coded_detail) if state.resume_reason == state.paused_reason else ""
        headline = figures or str(Reason(state.resume_reason).label)
        yield state.session.task_id, {"headline": headline, "until": state.resume_at, "session_id": state.session_id}


def _awaited(task_ids: list[str], _rules: Rules) -> Found:
    titles = defaultdict(list)
    for task_id, title in Wait.objects.filter(task__in=task_ids, is_met=False).values_list("task", "other__title"):
        titles[task_id].append(f"“{title or '…'}”")
    for task_id, names in titles.items():
        yield task_id, {"headline": _("It waits for %(tasks)s.") % {"tasks": first_few(names, NAMED)}}


def _places(task_ids: list[str], _rules: Rules) -> Found:
    for task_id, place in places(task_ids).items():
        yield task_id, {"headline": _("It is number %(place)d in the merge line.") % {"place": place}}


def _conditions(task_ids: list[str], rules: Rules) -> Found:
    found = defaultdict(list)
    for condition in Condition.objects.filter(task__in=task_ids).order_by("pk"):
        if condition.state == rules[condition.task_id].state:
            found[condition.task_id].append(condition)
    for task_id, conditions in found.items():
        headline = " ".join(translated(each.coded_reason) for each in conditions)
        yield task_id, {"headline": headline, "until": max(filter(None, (c.until for c in conditions)), default=None)}


def _last_errors(task_ids: Iterable[str]) -> QuerySet[Message]:
    errors = Message.objects.filter(session__task__in=task_ids, kind=Message.Kind.NOTICE, status="error")
    last = errors.order_by().values("session__task").annotate(last=Max("pk")).values("last")
    return Message.objects.filter(pk__in=last).select_related("session")


def _errors_in_step(task_ids: list[str], _rules: Rules) -> Found:
    for error in _last_errors(task_ids).select_related("session__task"):
        if error.session.task and error.created_at >= error.session.task.entered_at:
            yield error.session.task_id, {"detail": translated(error.coded_text)}


def _endings(task_ids: list[str], _rules: Rules) -> Found:
    errors = {(error.session_id, error.turn_generation): error for error in _last_errors(task_ids)}
    endings = {
        Turn.Outcome.FAILED: (_("Failed"), QueueState.Pause.TURN_FAILED.label),
        Turn.Outcome.INTERRUPTED: (_("Interrupted"), QueueState.Pause.INTERRUPTED.label),
        Turn.Outcome.STOPPED: (_("Stopped"), QueueState.Pause.STOPPED.label),
    }
    failing = set(DiffStatus.objects.filter(task__in=task_ids, test_passed=False).values_list("task", flat=True))
    for turn in CUT_SHORT.filter(task__in=task_ids).select_related("session"):
        label, headline = endings[Turn.Outcome(turn.outcome)]
        if turn.outcome == Turn.Outcome.FAILED and turn.session.abilities.gives_verdicts and turn.task_id in failing:
            label, headline = _("Tests failed"), _("The tests failed.")
        error = errors.get((turn.session_id, turn.generation))
        detail = translated(error.coded_text) if error else ""
        yield turn.task_id, {"label": label, "headline": str(headline), "detail": detail, "session_id": turn.session_id}


def _loops(task_ids: list[str], _rules: Rules) -> Found:
    fields = ("pk", "attention", "automatic_moves", "diff_status__test_passed", "diff_status__test_step")
    for task_id, attention, moves, passed, test_step in Task.objects.filter(pk__in=task_ids).values_list(*fields):
        runs = moves.get(test_step, 0)
        if attention == Task.Attention.MOVE_LOOP and passed is False and runs:
            text = ngettext("The tests failed %(count)d time.", "The tests failed %(count)d times.", runs)
            yield task_id, {"label": _("Tests failed"), "headline": text % {"count": runs}}
        elif attention:
            yield task_id, {"headline": str(Task.Attention(attention).label)}


def _conflicts(task_ids: list[str], _rules: Rules) -> Found:
    for task_id, paths in DiffStatus.objects.filter(task__in=task_ids).values_list("task", "conflicts"):
        yield task_id, {"headline": _("It conflicts with its base."), "detail": first_few(paths, NAMED)}


def _reviews(task_ids: list[str], rules: Rules) -> Found:
    errors = {error.session_id: translated(error.coded_text) for error in _last_errors(task_ids)}
    opinions = opinions_of(task_ids)
    # An error since the move says why no review has begun.
    yield from _errors_in_step([key for key in task_ids if key not in opinions], rules)
    for task_id, opinion in opinions.items():
        session = opinion.review.session
        if opinion.standing == ReviewStatus.NO_VERDICT:
            headline = _("%(agent)s gave no verdict.") % {"agent": session.agent}
            yield task_id, {"headline": headline, "detail": errors.get(session.pk, ""), "session_id": session.pk}
        elif opinion.standing == ReviewStatus.CHANGES_REQUESTED:
            yield task_id, {"headline": _("%(agent)s asks for changes.") % {"agent": session.agent}}


def _failed_tests(task_ids: list[str], _rules: Rules) -> Found:
    given_up = Task.objects.filter(pk__in=task_ids, attention=Task.Attention.NO_CHANGES)
    for task_id in given_up.values_list("pk", flat=True):
        yield task_id, {"headline": _("The tests failed, and the agent then changed no file.")}


def _earlier_changes(task_ids: list[str], _rules: Rules) -> Found:
    headline = _("The agent changed no file in this step, so the task stays there.")
    for task_id in DiffStatus.objects.filter(task__in=task_ids, file_count__gt=0).values_list("task", flat=True):
        yield task_id, {"label": _("Nothing new"), "headline": headline}


def _returns(task_ids: list[str], _rules: Rules) -> Found:
    returned = Landing.objects.filter(task__in=task_ids, stage=Landing.Stage.RETURNED)
    merged_since = Merge.objects.filter(task=OuterRef("task"), merged_at__gt=OuterRef("asked_at"))
    for task_id in returned.filter(~Exists(merged_since)).values_list("task", flat=True):
        yield task_id, {"headline": _("The merge line sent it back, so it needs a new approval."), "is_back": True}


def _holds(task_ids: list[str], _rules: Rules) -> Found:
    for task_id, reason in Task.objects.filter(pk__in=task_ids).exclude(held_for="").values_list("pk", "held_for"):
        yield task_id, {"headline": str(Task.IssueHold(reason).label)}


READERS: dict[str, Callable[[list[str], Rules], Found]] = {
    "asks": _requests,
    "turn": _turns,
    "held": _holds,
    "paused": _pauses,
    "timer": _timers,
    "other_tasks": _awaited,
    "in_line": _places,
    "not_merged": _errors_in_step,
    "cut_short": _endings,
    "loop": _loops,
    "tests_failed": _failed_tests,
    "no_changes": _earlier_changes,
    "conflict": _conflicts,
    "changes": _returns,
    "not_approved": _reviews,
    **{cause: _conditions for cause in RULE_OF if cause.startswith("condition_")},
}
