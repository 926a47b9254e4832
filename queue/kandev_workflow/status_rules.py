"""The rules that give a task its status. The first that matches wins, and the database applies them in one query."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.utils.translation import gettext_lazy as _

from kandev.core.prepared import Prepared
from kandev_queue.holds import Reason
from kandev_queue.models import Entry, QueueState, Turn
from kandev_queue.prompts import AGENT_NAME, WORKFLOW_NAME
from kandev_reviews.sentences import NOT_APPROVED
from kandev_reviews.verdicts import APPROVALS
from kandev_sessions.models import Session
from kandev_tasks.abilities import SCRIPT_RUNNERS
from kandev_tasks.models import Task
from kandev_workflow import dependencies, sentences
from kandev_workflow.models import Condition, Landing, State, StepChange, Wait
from kandev_worktrees.models import Merge, Worktree

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


@dataclass(frozen=True)
class Rule:
    cause: str
    state: State
    # A word or two, for a badge.
    label: "StrOrPromise"
    when: Q
    # `status.py` replaces it where the task's rows say more.
    reason: "StrOrPromise" = ""


# Few tasks are in these sets, so the database lists each once instead of asking for every task.
def _in_turn(**fields: object) -> Q:
    return Q(pk__in=Turn.objects.filter(closed_at=None, **fields).values("task"))


def _with_condition(state: State) -> Q:
    return Q(pk__in=Condition.objects.filter(state=state).values("task"))


def _in_line(*stages: str) -> Q:
    return Q(pk__in=Landing.objects.filter(stage__in=stages).values("task"))


def _with_prompts(*where: Q, **fields: object) -> Q:
    return Q(pk__in=_queued.filter(*where, **fields).values("session__task"))


_queued = Entry.objects.filter(state=Entry.State.WAITING)
_open_waits = Wait.objects.filter(is_met=False)
_sent = Turn.objects.filter(session__role=Session.Role.AUTHOR, sent_at__isnull=False)
_last_turn = _sent.filter(~Exists(_sent.filter(task=OuterRef("task"), pk__gt=OuterRef("pk"))))

# A timer with nothing behind it starts nothing.
TIMERS = QueueState.objects.filter(
    Q(goes_on=True) | Exists(_queued.filter(session=OuterRef("session"))), resume_at__isnull=False
)
_HAS_TIMER = Q(pk__in=TIMERS.values("session__task"))
_HAS_PROMPTS = _with_prompts()
# As `Queues.active`.
IN_ACTIVE_SESSION = Q(session__is_current=True) | Q(session__role=Session.Role.REVIEWER)
_SWITCHED_OFF = _with_prompts(
    IN_ACTIVE_SESSION, session__queue_state__auto_run=False, session__queue_state__resume_at=None
)
_WOULD_START = (_HAS_PROMPTS | _HAS_TIMER) & ~_SWITCHED_OFF
# A person who moves a task to a step for done tasks has given up the prompts that were stuck in it.
_GIVEN_UP = Q(step__is_done=True, automatic_moves={}) & ~_with_prompts(queued_at__gte=F("session__task__entered_at"))
_HAS_FILES = Q(diff_status__file_count__gt=0)
_IS_MEASURED = Q(diff_status__test_state=F("diff_status__state"))
_holding_up = Q(task__in=_queued.values("session__task")) | Q(task__in=TIMERS.values("session__task"))
_IS_AWAITED = Q(pk__in=_open_waits.filter(_holding_up, other__isnull=False).values("other"))
_last_move = StepChange.objects.filter(generation=F("task__transition_generation"))
_MOVED_BY_FAILURE = Exists(_last_move.filter(task=OuterRef("task")).exclude(failure=""))
# Only a person can call unmerged work done, and only the work that there was when they moved the task.
_HIDES_WORK = (
    _HAS_FILES
    & Exists(Worktree.objects.filter(task=OuterRef("pk")).exclude(path=""))
    & (
        Exists(_last_move.filter(task=OuterRef("pk"), moved_by__in=[AGENT_NAME, WORKFLOW_NAME]))
        | Exists(_sent.filter(task=OuterRef("pk"), sent_at__gt=OuterRef("entered_at")))
    )
)
# A person's move answers what came before it.
_STILL_STANDS = Q(closed_at__gte=F("task__entered_at")) | _MOVED_BY_FAILURE
# A mistyped command does not take back a test that has passed.
_IS_ASIDE = Q(session__agent__in=SCRIPT_RUNNERS, task__diff_status__test_passed=True)
_CUT_SHORT = [Turn.Outcome.FAILED, Turn.Outcome.INTERRUPTED, Turn.Outcome.STOPPED]
CUT_SHORT = _last_turn.filter(_STILL_STANDS, ~_IS_ASIDE, outcome__in=_CUT_SHORT)
_IS_CUT_SHORT = Q(Exists(CUT_SHORT.filter(task=OuterRef("pk"))))
_merges = Merge.objects.filter(
    ~Exists(_sent.filter(task=OuterRef("task"), sent_at__gt=OuterRef("merged_at"))),
    # The diff is measured again a moment after the merge.
    ~Q(task__diff_status__file_count__gt=0) | Q(task__diff_status__base_commit__contains=F("base_commit")),
    task=OuterRef("pk"),
    merged_at__isnull=False,
)
_LOOPS = [Task.Attention.MOVE_LOOP, Task.Attention.MESSAGE_LOOP]

NEEDS_YOU, WORKING, WAITING = State.NEEDS_YOU, State.WORKING, State.WAITING

RULES = (
    Rule("archived", State.DONE, _("Archived"), Q(archived_at__isnull=False), Reason.ARCHIVED.label),
    # Something is under way.
    Rule("asks", NEEDS_YOU, _("Needs permission"), _in_turn(session__state=Session.State.NEEDS_PERMISSION)),
    Rule(
        "silent",
        NEEDS_YOU,
        _("Silent"),
        _in_turn(silent_at__isnull=False),
        _("The agent has said nothing for 20 minutes."),
    ),
    Rule(
        "no_room",
        WAITING,
        _("Waiting"),
        _in_turn(session__state=Session.State.WAITING_FOR_ROOM),
        _("It waits for another agent to finish."),
    ),
    Rule("turn", WORKING, _("Running"), _in_turn()),
    Rule("merging", WORKING, _("Merging"), Q(files_locked_for=Task.FileLock.MERGE), _("It is being merged.")),
    Rule("restoring", WORKING, _("Working"), ~Q(files_locked_for=""), _("Kandev is working on its files.")),
    Rule("condition_working", WORKING, _("Working"), _with_condition(WORKING)),
    Rule("held", NEEDS_YOU, _("Held"), ~Q(held_for="") & Q(~Exists(_merges), step__is_done=False)),
    # It has prompts to run.
    Rule("paused", NEEDS_YOU, _("Paused"), _SWITCHED_OFF & ~_GIVEN_UP),
    Rule(
        "abandoned",
        NEEDS_YOU,
        _("Blocked"),
        Q(pk__in=_open_waits.filter(is_abandoned=True).values("task")) & (Q(step__is_done=False) | _WOULD_START),
        dependencies.ABANDONED,
    ),
    Rule("other_tasks", WAITING, _("Waiting"), Q(is_waiting=True) & _WOULD_START),
    Rule("timer", WAITING, _("Waiting"), _HAS_TIMER),
    Rule(
        "step_full",
        WAITING,
        _("Waiting"),
        Q(slot=Task.Slot.WANTED) & _HAS_PROMPTS & ~_SWITCHED_OFF,
        _("It waits for room in its step."),
    ),
    Rule(
        "landing",
        WORKING,
        _("Merging"),
        _in_line(Landing.Stage.MERGING, Landing.Stage.TESTING),
        _("It is first in the merge line."),
    ),
    Rule("in_line", WAITING, _("In line"), _in_line(Landing.Stage.WAITING) & ~_with_prompts(session__is_current=True)),
    # It is at rest.
    Rule("plan", NEEDS_YOU, _("Plan ready"), Q(attention=Task.Attention.PLAN), Task.Attention.PLAN.label),
    Rule(
        "not_merged",
        NEEDS_YOU,
        _("Not merged"),
        Q(attention=Task.Attention.NOT_MERGED),
        sentences.NOT_MERGED,
    ),
    Rule("condition_needs_you", NEEDS_YOU, _("Needs you"), _with_condition(NEEDS_YOU) & Q(step__is_done=False)),
    Rule(
        "stranded",
        NEEDS_YOU,
        _("Held"),
        _HAS_PROMPTS & ~_GIVEN_UP,
        _("Prompts wait in a session that is not the task's current one."),
    ),
    Rule("condition_waiting", WAITING, _("Waiting"), _with_condition(WAITING) & Q(step__is_done=False)),
    Rule("push_due", WAITING, _("Waiting"), Q(push_due=True) & ~_IS_CUT_SHORT, _("It waits to be pushed.")),
    Rule(
        "unmerged",
        NEEDS_YOU,
        _("Not merged"),
        Q(pk__in=Condition.objects.filter(kind=dependencies.UNMERGED).values("task"), step__is_done=True),
        sentences.AWAITED_UNMERGED,
    ),
    Rule("merged", State.DONE, _("Merged"), Q(Exists(_merges))),
    Rule("cut_short", NEEDS_YOU, _("Failed"), _IS_CUT_SHORT),
    Rule("done", State.DONE, _("Done"), (Q(step__is_done=True) & ~_HIDES_WORK) | _with_condition(State.DONE)),
    Rule("loop", NEEDS_YOU, _("Loop stopped"), Q(attention__in=_LOOPS)),
    Rule(
        "tests_failed",
        NEEDS_YOU,
        _("Tests failed"),
        Q(_IS_MEASURED, diff_status__test_passed=False),
        _("The tests failed."),
    ),
    Rule(
        "no_changes",
        NEEDS_YOU,
        _("No changes"),
        Q(attention=Task.Attention.NO_CHANGES),
        Task.Attention.NO_CHANGES.label,
    ),
    Rule("conflict", NEEDS_YOU, _("Conflict"), _HAS_FILES & ~Q(diff_status__conflicts=[])),
    Rule(
        "not_approved",
        NEEDS_YOU,
        _("Not approved"),
        Q(step__reviews=True) & ~Q(Exists(APPROVALS.filter(task=OuterRef("pk")))),
        NOT_APPROVED,
    ),
    Rule("condition_ready", State.READY, _("Ready"), _with_condition(State.READY)),
    Rule("changes", State.READY, _("Ready"), _HAS_FILES, _("It has changes to review.")),
    Rule("answer", State.READY, _("Ready"), Q(Exists(_sent.filter(task=OuterRef("pk")))), _("Its work has ended.")),
    # Nobody else would start it, so those that wait for it would wait for good.
    Rule("not_started", NEEDS_YOU, _("Not started"), _IS_AWAITED, _("Nothing was asked of it yet.")),
)
IDLE = Rule("idle", State.IDLE, _("Idle"), Q())
RULE_OF = {rule.cause: rule for rule in (*RULES, IDLE)}
_CAUSE = Case(*(When(rule.when, Value(rule.cause)) for rule in RULES), default=Value(IDLE.cause))
# Up to this many tasks, compiling the query would take far longer than running it.
FEW = 20


@Prepared
def _causes_of(*task_ids: str) -> QuerySet[Task, tuple[str, str]]:
    return Task.objects.filter(pk__in=task_ids).annotate(cause=_CAUSE).values_list("pk", "cause")


def rule_of(task_id: str) -> Rule:
    """Find one task's rule. A deleted task is archived."""
    row = _causes_of.first(task_id)
    return RULE_OF[row[1] if row else "archived"]


def rules_by_id(task_ids: Collection[str]) -> dict[str, Rule]:
    """Find the rule of each of these tasks that still exists."""
    if len(task_ids) > FEW:
        return rules_of(Task.objects.filter(pk__in=task_ids))
    # Padded, so that one statement serves every number of them.
    return {task_id: RULE_OF[cause] for task_id, cause in _causes_of(*task_ids, *[""] * (FEW - len(task_ids)))}


def rules_of(tasks: QuerySet[Task]) -> dict[str, Rule]:
    """Find the rule that applies to each task, by the task's id and in the order given."""
    return {task_id: RULE_OF[cause] for task_id, cause in tasks.annotate(cause=_CAUSE).values_list("pk", "cause")}
