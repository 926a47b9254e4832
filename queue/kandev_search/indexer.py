"""The loop that keeps the index up to date, a little behind the writes. Any number of processes may run it at once."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from kandev.core.accounts import User
from kandev.core.database import give_way, in_thread
from kandev.core.errors import Refusal
from kandev.core.rounds import failing_alone
from kandev.core.wakeups import listening
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git
from kandev_git.file_names import display_name
from kandev_queue.events import RUNNER_TOPIC
from kandev_search.matches import purge_deleted_terms
from kandev_search.models import ChangedPath, IndexedMessage, MessageCursor, PathCursor
from kandev_search.terms import terms_of
from kandev_search.texts import text_of
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.locks import locked
from kandev_sessions.messages import ANY_MESSAGE_TOPIC, changes, fitting
from kandev_sessions.models import Session
from kandev_tasks.models import Task
from kandev_worktrees.changes import MAX_FILES
from kandev_worktrees.models import DiffStatus, Merge

POLL_SECONDS = 120
BATCH_MESSAGES, BATCH_CHARACTERS = 300, 300_000
JOBS_PER_ROUND = 100
# A streaming answer is indexed anew in each round. Resting this many times as long keeps that to a small share.
REST_FACTOR, SHORTEST_REST, LONGEST_REST = 30, 1, 20
# Running turns write all the time, so the rest is this much longer unless a session starts or finishes its work.
MID_TURN_REST = 4

# Does one batch of work, and says whether it has more.
Job = Callable[[], bool]


def unindexed_sessions() -> QuerySet[Session]:
    sessions = Session.objects.filter(kind=Session.Kind.AGENT).annotate(cursor=Coalesce("search_cursor__revision", 0))
    behind: QuerySet[Session] = sessions.filter(message_revision__gt=F("cursor"))
    return behind


def is_catching_up(user: User) -> bool:
    """Say whether any of the user's finished conversations is not in the index at all yet."""
    waiting = unindexed_sessions().filter(task__workspace__members=user, state=Session.State.IDLE)
    return waiting.filter(search_cursor=None).exists()


def index_messages(session: Session, cursor: int) -> bool:
    """Index the next batch of the messages that changed after the cursor."""
    messages, more = fitting(changes(session, cursor), BATCH_MESSAGES, BATCH_CHARACTERS)
    terms = {message.pk: terms_of(text_of(message)) for message in messages}
    reached = messages[-1].revision if messages else session.message_revision
    # The lock keeps the session from being deleted under the new rows.
    with suppress(SessionNotFound), locked(session.identity):
        if not cursor:
            MessageCursor.objects.bulk_create([MessageCursor(session=session, revision=0)], ignore_conflicts=True)
        # Another runner may have indexed a later revision of these messages meanwhile.
        if MessageCursor.objects.filter(session=session, revision=cursor).update(revision=reached):
            _store_terms(session, terms)
    return more


def _store_terms(session: Session, terms: dict[int, str]) -> None:
    """Index the messages whose words have changed. Many only get a new status."""
    stored = dict(IndexedMessage.objects.filter(pk__in=terms).values_list("pk", "terms"))
    IndexedMessage.objects.filter(pk__in=[pk for pk in stored if stored[pk] != terms[pk]]).delete()
    IndexedMessage.objects.bulk_create(
        IndexedMessage(pk=pk, session=session, task_id=session.task_id or "", terms=words)
        for pk, words in terms.items()
        if words and words != stored.get(pk)
    )


def _tasks_with_new_paths() -> QuerySet[Task]:
    never = Q(search_cursor=None) & ~Q(diff_status__paths=[])
    changed = Q(search_cursor__isnull=False) & ~Q(diff_status__paths=F("search_cursor__paths"))
    merges = Merge.objects.filter(task=OuterRef("pk"), merged_at__isnull=False)
    first_merge = Q(Exists(merges), search_cursor__last_merged_at=None)
    later_merge = Q(Exists(merges.filter(merged_at__gt=OuterRef("search_cursor__last_merged_at"))))
    return Task.objects.filter((Q(diff_status__paths__isnull=False) & (never | changed)) | first_merge | later_merge)


def index_paths(task_id: str) -> bool:
    """Index the paths of the task's diff, and those of its merges, since a merge empties the diff."""
    since = PathCursor.objects.filter(task=task_id).values_list("last_merged_at", flat=True).first()
    finished = Merge.objects.filter(task=task_id, merged_at__isnull=False).select_related("repository")
    merges = list((finished.filter(merged_at__gt=since) if since else finished).order_by("merged_at"))
    landed = {path: merge.pk for merge in merges for path in _paths_of(merge)}
    with locked(tasks=[task_id]) as locks:
        if task_id not in locks.tasks:
            return False
        rows = ChangedPath.objects.filter(task=task_id)
        earlier = set(rows.exclude(merge_id="").values_list("path", flat=True))
        paths = DiffStatus.objects.filter(task=task_id).values_list("paths", flat=True).first() or []
        rows.filter(merge_id="").delete()
        ChangedPath.objects.bulk_create(
            ChangedPath(task_id=task_id, path=path, terms=terms_of(path), merge_id=landed.get(path, ""))
            for path in sorted({*landed, *paths} - earlier - {""}, reverse=True)
        )
        mark = {"paths": paths} | ({"last_merged_at": merges[-1].merged_at} if merges else {})
        PathCursor.objects.update_or_create(task_id=task_id, defaults=mark)
    return False


def _paths_of(merge: Merge) -> list[str]:
    try:
        git = Git(merge.repository.path, DIRECT)
        names = git.items("diff-tree", "-r", "-z", "--name-only", merge.base_commit, merge.commit, "--")
    except Refusal:
        # The repository, or these commits, are gone.
        return []
    return [display_name(merge.prefix + name) for name in names[:MAX_FILES]]


def due_jobs() -> list[Job]:
    sessions = unindexed_sessions().order_by("-started_at")[:JOBS_PER_ROUND]
    tasks = _tasks_with_new_paths().order_by("-entered_at").values_list("pk", flat=True)[:JOBS_PER_ROUND]
    return [
        *(partial(index_messages, session, session.cursor) for session in sessions),  # type: ignore[attr-defined]
        *(partial(index_paths, task_id) for task_id in tasks),
        purge_deleted_terms,
    ]


def _run(job: Job) -> bool | None:
    """Return None if the job failed."""
    with failing_alone("search index"):
        return job()
    return None


async def keep_indexing() -> None:
    with listening(ANY_MESSAGE_TOPIC) as listener, listening(RUNNER_TOPIC) as runner:
        while True:
            began = time.monotonic()
            jobs, outcomes = await in_thread(due_jobs), []
            worked = time.monotonic() - began
            for job in jobs:
                began = time.monotonic()
                outcomes.append(await in_thread(_run, job))
                worked += (took := time.monotonic() - began)
                await give_way(time.monotonic(), at_least=took)
            if not any(outcomes) and outcomes.count(False) <= JOBS_PER_ROUND:
                await asyncio.sleep(min(max(REST_FACTOR * worked, SHORTEST_REST), LONGEST_REST))
                await runner.wait(MID_TURN_REST)
                await listener.wait(POLL_SECONDS)
