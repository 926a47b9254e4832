import uuid
from datetime import timedelta

import pytest
from django.db.models import Count, F
from django.db.models.functions import Now
from django.utils import timezone

from kandev.core.prepared import Joined, Prepared, write
from kandev_queue.models import Entry
from kandev_sessions.models import Session
from kandev_tasks.models import Task

pytestmark = pytest.mark.both_databases


def fields(rows):
    return [vars(row) | {"_state": (row._state.adding, row._state.db)} for row in rows]


def test_it_gives_the_querysets_own_rows_whatever_the_arguments(local):
    def entries(rank, *contents):
        return Entry.objects.filter(content__in=contents, rank__gt=rank, state="waiting")

    def counts(content):
        return Entry.objects.exclude(content=content).order_by().values_list("plan_mode").annotate(Count("pk"))

    odd = "' OR 1 %s -- 😀"
    local.busy_session("A", odd).add("B", context_files=[{"path": "é"}], plan_mode=True)
    prepared = Prepared(entries)
    for arguments, count in [((0, "A"), 1), ((0, odd), 1), ((2, "A", "B", odd), 2), ((0, "none"), 0)]:
        assert fields(prepared(*arguments)) == fields(entries(*arguments))
        assert len(prepared(*arguments)) == count
    assert Prepared(counts)("A") == list(counts("A"))


def test_a_join_gives_whole_models_and_none_for_a_missing_one(local):
    joined = Joined(lambda pk: Task.objects.filter(pk=pk), ("", Task), ("sessions", Session))
    session, bare = Session.objects.get(pk=local.session().identity.session_id), local.task()
    [row] = joined(session.task_id)
    assert fields(row) == fields([Task.objects.get(pk=session.task_id), session])
    assert joined(bare.pk) == [(bare, None)]


def test_an_argument_may_come_twice_beside_a_percent_sign_in_the_sql(local):
    def entries(rank):
        even = Entry.objects.alias(rest=F("rank") % 2).filter(rest=0, rank__gte=rank)
        return even.exclude(rank=rank).values_list("content")

    local.busy_session(*"ABCDE")
    assert Prepared(entries)(2) == list(entries(2)) == [("C",), ("E",)]


def test_a_lookup_that_would_change_its_argument_is_refused(db):
    with pytest.raises(TypeError, match="unchanged"):
        Prepared(lambda text: Entry.objects.filter(content__contains=text))("A")


@pytest.mark.parametrize(
    "where",
    [
        lambda: {"queued_at__lt": timezone.now()},
        lambda: {"queued_at__date": timezone.now().date()},
        lambda: {"content": uuid.uuid4().hex},
    ],
    ids=["now", "today", "random"],
)
def test_a_value_that_would_be_frozen_is_refused(db, where):
    with pytest.raises(TypeError, match="for good"):
        Prepared(lambda: Entry.objects.filter(**where()))()


def test_the_databases_own_time_moves_on(local):
    queued = Prepared(lambda: Entry.objects.filter(queued_at__lte=Now() + timedelta(milliseconds=1)))
    assert queued() == []
    local.paused_session("A")
    assert len(queued()) == 1


def test_a_write_stores_what_save_would_and_only_the_named_fields(local):
    def stored(entry):
        return Entry.objects.filter(pk=entry.pk).values().get() | {"id": None}

    fields = {"session_id": local.session().identity.session_id, "rank": -3, "queued_at": timezone.now()}
    fields |= {"content": "' %s 😀", "account": local.user, "plan_mode": True, "context_files": [{"path": "é"}]}
    saved, written = Entry.objects.create(**fields), Entry(**fields)
    write(written)
    assert stored(written) == stored(saved)

    written.rank, written.content = 7, "changed"
    write(written, "rank")
    assert stored(written) == stored(saved) | {"rank": 7}
    write(written)
    assert stored(written) == stored(saved) | {"rank": 7, "content": "changed"}
