"""The inbox's list. One query sorts every task, and only those on the page are read in full."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Left, Length, Right
from django.urls import reverse
from django.utils.text import Truncator

from kandev.core.accounts import User
from kandev.core.attention import Need
from kandev.core.terminal import plain
from kandev_forges.models import PullRequest
from kandev_notifications import attention as notifications
from kandev_recordings.display import attention as recordings
from kandev_reviews.verdicts import Opinion, opinions_of
from kandev_routing import attention as routing
from kandev_schedules import attention as schedules
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task
from kandev_workflow.attempts.leads import Group, followers, groups_of
from kandev_workflow.models import State
from kandev_workflow.status import FOR_A_PERSON, Status, explain
from kandev_workflow.status_rules import Rule, rules_of
from kandev_worktrees.models import DiffStatus

SUMMARY_CHARACTERS = 300
REST = (State.WORKING, State.WAITING, State.IDLE, State.DONE)
NOT_BEGUN = ("plan", "not_started", "abandoned")
# Headings, bullets, fences and emphasis, which are noise on one line.
MARKDOWN = re.compile(r"^[ \t]{0,8}(?:#{1,6} |[-*] |```.*)|\*\*|`", re.MULTILINE)


class Listed(NamedTuple):
    """A task that has its place in the list, and has yet to be read."""

    task_id: str
    rule: Rule
    # The attempts that it stands for.
    group: Group | None = None


@dataclass(frozen=True)
class Item:
    """A row: a task, or something else that needs a person."""

    key: str
    title: str
    url: str
    status: Status
    icon: str
    summary: str = ""
    task: Task | None = None
    diff: DiffStatus | None = None
    pull: PullRequest | None = None
    at: datetime | None = None
    opinion: Opinion | None = None
    group: Group | None = None

    @property
    def may_approve(self) -> bool:
        if self.group or not (self.task and self.diff and self.diff.file_count and self.diff.state):
            return False
        return self.status.is_finished and takes_approval(self.task, self.status, self.diff, self.pull)


@dataclass(frozen=True)
class Inbox:
    # What needs the person, then what is ready.
    first: list[Listed | Need]
    rest: list[Listed]
    counts: Counter[str]


def inbox_of(user: User) -> Inbox:
    tasks = Task.objects.visible_to(user).filter(archived_at=None).order_by("created_at", "pk")
    by_state: dict[State, list[Listed]] = {state: [] for state in State}
    groups = groups_of(tasks)
    for task_id, rule in rules_of(tasks.exclude(pk__in=followers(groups))).items():
        by_state[rule.state].append(Listed(task_id, rule, groups.get(task_id)))
    others = [need for app in (schedules, notifications, recordings, routing) for need in app.needing_attention(user)]
    # An agent that asks is in the middle of its turn, and keeps another from starting.
    needs = [*sorted(by_state[State.NEEDS_YOU], key=lambda each: each.rule.cause != "asks"), *others]
    counts = Counter({state.value: len(listed) for state, listed in by_state.items()})
    counts[State.NEEDS_YOU.value] = len(needs)
    return Inbox(
        [*needs, *by_state[State.READY]], [each for state in REST for each in reversed(by_state[state])], counts
    )


def read_items(listed: Sequence[Listed | Need]) -> list[Item]:
    """Read the rows of one page. A task that has been deleted meanwhile is left out."""
    statuses = explain({each.task_id: each.rule for each in listed if isinstance(each, Listed)})
    tasks = Task.objects.select_related("workspace", "step").defer("description", "step__prompt").in_bulk(statuses)
    diffs, pulls = DiffStatus.objects.in_bulk(statuses), PullRequest.objects.foremost(statuses)
    words, opinions = _summaries(list(statuses)), opinions_of(list(statuses))
    items = []
    for each in listed:
        if isinstance(each, Need):
            status = Status(State.NEEDS_YOU, "other", each.label, each.reason)
            items.append(Item(each.key, each.title, each.url, status, each.icon))
        elif task := tasks.get(each.task_id):
            key, status = task.pk, statuses[task.pk]
            summary, at = words.get(key, ("", task.entered_at))
            url = reverse("task-attempts" if each.group else "task", args=[key])
            facts = diffs.get(key), pulls.get(key), at, opinions.get(key), each.group
            items.append(Item(key, task.title, url, status, status.icon, summary, task, *facts))
    return items


def takes_approval(task: Task, status: Status, diff: DiffStatus, pull: PullRequest | None) -> bool:
    """Say whether a task's work has ended, and is merged here. What goes into a pull request is merged on its forge."""
    has_ended = status.state in FOR_A_PERSON and not status.has_work_ahead and status.cause not in NOT_BEGUN
    return has_ended and not (pull and pull.is_open) and not (task.step.opens_pull_request and diff.file_count)


def last_answers(task_ids: Sequence[str]) -> list[int]:
    """Return the id of each task's last answer from an author. Shell's output does not count."""
    answers = Message.objects.filter(session=OuterRef("pk"), kind=Message.Kind.ANSWER).order_by("-pk")
    authors = Session.objects.filter(task__in=task_ids).authoring_agents()
    last: dict[str | None, int] = {}
    for task_id, pk in authors.annotate(last=Subquery(answers.values("pk")[:1])).values_list("task", "last"):
        last[task_id] = max(last.get(task_id, 0), pk or 0)
    return list(last.values())


def _summaries(task_ids: Sequence[str]) -> dict[str | None, tuple[str, datetime]]:
    most = SUMMARY_CHARACTERS * 2
    rows = Message.objects.filter(pk__in=last_answers(task_ids)).values_list(
        "session__task", "created_at", Left("text", most), Right("text", most), Length("text")
    )
    return {task_id: (summarise(start, end, length), at) for task_id, at, start, end, length in rows}


def summarise(start: str, end: str, length: int) -> str:
    """Put an answer on one line. Of a long one keep the start, or the end if it ends with a question."""
    first, last = (" ".join(MARKDOWN.sub("", plain(text)).split()) for text in (start, end))
    if length == len(start) and len(first) <= SUMMARY_CHARACTERS:
        return first
    if last.endswith(("?", "？")):  # noqa: RUF001
        question = " ".join(MARKDOWN.sub("", plain(end)).strip().rpartition("\n\n")[2].split())
        return f"…{question[1 - SUMMARY_CHARACTERS :]}"
    return Truncator(f"{first}…").chars(SUMMARY_CHARACTERS)
