"""The tasks whose automation has ended, and that wait for a person."""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.attention import Need
from kandev.core.stored_text import from_columns, translated
from kandev_queue.models import Entry, Turn
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Step, Task
from kandev_workflow import dependencies
from kandev_workflow.landings import IN_LINE
from kandev_workflow.models import Wait
from kandev_worktrees.models import DiffStatus

LAST_WORDS = 300

_sessions = Session.objects.filter(task=OuterRef("pk"))
_AT_REST = ~Exists(_sessions.exclude(state=Session.State.IDLE)) & ~Exists(
    Entry.objects.filter(session__task=OuterRef("pk"), state=Entry.State.WAITING)
)
_author_turns = Turn.objects.filter(session__role=Session.Role.AUTHOR)
_later_turns = _author_turns.filter(task=OuterRef("task"), pk__gt=OuterRef("pk"), sent_at__isnull=False)
# The last turn failed, and nobody has moved the task since.
FAILED = Q(
    _AT_REST,
    Exists(
        _author_turns.filter(
            ~Exists(_later_turns),
            task=OuterRef("pk"),
            outcome=Turn.Outcome.FAILED,
            sent_at__gte=OuterRef("entered_at"),
        )
    ),
    ~Exists(_sessions.filter(queue_state__resume_at__isnull=False)),
    step__agent__isnull=False,
    attention="",
)
# In the step that follows a passed test, with something left to merge.
IN_REVIEW = Q(
    _AT_REST,
    ~IN_LINE,
    Exists(Step.objects.filter(is_test=True, on_done=OuterRef("step"))),
    ~Exists(DiffStatus.objects.filter(task=OuterRef("pk"), file_count=0).exclude(state="")),
    step__on_done=None,
    attention="",
)


ABANDONED = Q(Exists(Wait.objects.filter(task=OuterRef("pk"), is_met=False, is_abandoned=True)))
SILENT = Q(Exists(Turn.objects.filter(task=OuterRef("pk"), closed_at=None, silent_at__isnull=False)))


def attention_label(task: Task) -> str:
    labels: dict[str, str] = {
        Task.Attention.NO_CHANGES: _("No changes"),
        Task.Attention.NOT_MERGED: _("Not merged"),
        Task.Attention.PLAN: _("Plan ready"),
    }
    return labels.get(task.attention, _("Loop stopped"))


def needing_attention(tasks: QuerySet[Task], most: int) -> Iterator[Need]:
    said = Message.objects.filter(session__task=OuterRef("pk"), session__role=Session.Role.AUTHOR).order_by("-pk")
    answers = said.filter(kind=Message.Kind.ANSWER)
    errors = said.filter(kind=Message.Kind.NOTICE, status="error")
    words, parts = Subquery(errors.values("text")[:1]), Subquery(errors.values("text_parts")[:1])
    tasks = tasks.order_by("-entered_at")
    for each in tasks.filter(attention=Task.Attention.PLAN)[:most]:
        yield _need(each, "plan", attention_label(each), each.get_attention_display())
    unchanged = tasks.filter(attention=Task.Attention.NO_CHANGES)
    for task in unchanged.annotate(words=Subquery(answers.values("text")[:1]))[:most]:
        yield _need(task, "info", _("No changes"), task.words or task.get_attention_display())
    for failed in tasks.filter(FAILED).annotate(words=words, parts=parts)[:most]:
        yield _need(failed, "warning", _("Failed"), translated(from_columns(failed.words or "", failed.parts)))
    unmerged = tasks.filter(attention=Task.Attention.NOT_MERGED)
    for failed in unmerged.annotate(words=words, parts=parts)[:most]:
        why = translated(from_columns(failed.words or "", failed.parts))
        yield _need(failed, "merge", attention_label(failed), why or failed.get_attention_display())
    for each in tasks.filter(ABANDONED)[:most]:
        yield _need(each, "pause", _("Waiting"), str(dependencies.ABANDONED))
    for each in tasks.filter(SILENT)[:most]:
        yield _need(each, "clock", _("Silent"), _("The agent has said nothing for 20 minutes."))
    for each in tasks.filter(IN_REVIEW).select_related("step", "diff_status")[:most]:
        yield _need(each, "merge", each.step.name, str(getattr(each, "diff_status", DiffStatus()).verdict.label))


def _need(task: Task, icon: str, label: str, words: str) -> Need:
    # Keep the end of the text, where an agent asks its question.
    last = words.strip() if len(words) <= LAST_WORDS else f"…{words.strip()[-LAST_WORDS:]}"
    return Need(f"task-{task.pk}", icon, label, task.title, last, reverse("task", args=[task.pk]))
