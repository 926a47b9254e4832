"""What a search answers: changed paths, and then messages, each newest first."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from django.urls import reverse
from django.utils.http import urlencode

from kandev.core.accounts import User
from kandev_search.matches import matching_ids
from kandev_search.models import ChangedPath, IndexedMessage
from kandev_search.terms import Query
from kandev_search.texts import text_of
from kandev_sessions.models import Message
from kandev_tasks.models import Task, Workspace

MAX_QUERY = 200
# Counting every hit of a common word would take ever longer, so only this many past the page's start are.
COUNTED = 500
BEFORE, EXCERPT = 40, 200
PATH = "path"
ICONS = {PATH: "file", "prompt": "person", "answer": "agent", "thought": "thought", "plan": "plan", "tool": "terminal"}
# A summary shows what was said before what tools did.
ASIDES = (Message.Kind.TOOL, Message.Kind.PERMISSION, Message.Kind.THOUGHT)


@dataclass(frozen=True)
class Hit:
    query: Query
    task: Task
    # A message's kind, or PATH.
    kind: str
    excerpt: str
    session_id: str | None = None
    message_id: int | None = None
    created_at: datetime | None = None
    merge_id: str = ""

    @property
    def url(self) -> str:
        if self.session_id is None:
            page, merge = ("task-changes", {"merge": self.merge_id}) if self.merge_id else ("task", {})
            file = urlencode({"file": self.excerpt})
            return reverse(page, args=[self.task.pk], query=merge, fragment=f"changes?{file}")
        query = {"session": self.session_id}
        return reverse("task", args=[self.task.pk], query=query, fragment=f"message-{self.message_id}")

    @property
    def icon(self) -> str:
        return ICONS.get(self.kind, "info")

    @property
    def pieces(self) -> list[str]:
        """Split the excerpt so that every second piece is a match."""
        cuts = [0, *(cut for span in self.query.spans(self.excerpt, EXCERPT) for cut in span), None]
        return [self.excerpt[start:end] for start, end in pairwise(cuts)]


class Results:
    """The hits in a user's workspaces. Slicing loads them, so a paginator can take it."""

    def __init__(self, user: User, text: str, *, start: int = 0, workspace_id: str = "") -> None:
        self.query = Query.parse(text)
        workspaces = Workspace.objects.visible_to(user)
        if workspace_id:
            workspaces = workspaces.filter(pk=workspace_id)
        most = start + COUNTED
        self.path_ids = matching_ids(ChangedPath, self.query, workspaces, most)
        self.message_ids = matching_ids(IndexedMessage, self.query, workspaces, most)
        self.is_cut = most in (len(self.path_ids), len(self.message_ids))

    def __len__(self) -> int:
        return len(self.path_ids) + len(self.message_ids)

    def __getitem__(self, part: slice) -> list[Hit]:
        start, stop, _step = part.indices(len(self))
        paths = len(self.path_ids)
        messages = self.message_ids[max(start - paths, 0) : max(stop - paths, 0)]
        return self.paths(self.path_ids[start:stop]) + self.messages(messages)

    def paths(self, ids: list[int]) -> list[Hit]:
        rows = ChangedPath.objects.filter(pk__in=ids).select_related("task__workspace").order_by("-pk")
        return [Hit(self.query, row.task, PATH, row.path, merge_id=row.merge_id) for row in rows]

    def messages(self, ids: list[int]) -> list[Hit]:
        found = Message.objects.select_related("session__task__workspace").in_bulk(ids)
        return [
            Hit(self.query, task, each.kind, self._excerpt(each), each.session_id, each.pk, each.created_at)
            for pk in ids
            if (each := found.get(pk)) and (task := each.session.task)
        ]

    def summary(self, most: int) -> list[Hit]:
        """Pick a few messages, from as many tasks as there are."""
        rows = Message.objects.filter(pk__in=self.message_ids).values_list("pk", "kind", "session__task")
        seen, places = Counter[str](), {}
        for pk, _kind, task_id in sorted(rows, key=lambda row: (row[1] in ASIDES, -row[0])):
            places[pk] = seen[task_id]
            seen[task_id] += 1
        return self.messages(sorted(places, key=places.__getitem__)[:most])

    def _excerpt(self, message: Message) -> str:
        text = unicodedata.normalize("NFC", text_of(message))
        [(first, _end)] = self.query.spans(text, 1) or [(0, 0)]
        start = max(first - BEFORE, 0)
        # Begin at a word, in a script that has spaces.
        if start and (space := text.find(" ", start, first)) >= 0:
            start = space + 1
        words = " ".join(text[start : start + EXCERPT].split())
        return "…" * bool(start) + words + "…" * bool(text[start + EXCERPT :].strip())
