import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone
from django.utils.translation import gettext_lazy

from kandev.core.database import in_database
from kandev.core.events import Event, emit
from kandev_notifications import outbox, presence, sender, targets
from kandev_notifications.failures import Undelivered
from kandev_notifications.models import Notice, Problem, Target
from kandev_sessions.models import Session
from kandev_workflow.attempts.new_attempts import begin_attempts
from kandev_workflow.dependencies import set_waits
from kandev_workflow.task_start import Choice
from kandev_workflow.workspaces import update_workspace
from tests.support.forms import browser_of
from tests.support.queues import LocalSession
from tests.support.races import Racer
from tests.support.waiting import wait_for


def asking(local):
    session = local.busy_session()
    Session.objects.update(state=Session.State.NEEDS_PERMISSION)
    task = local.workspace.tasks.get(pk=session.identity.task_id)
    emit(Event.PERMISSION, task)
    return task


@pytest.mark.both_databases
def test_message_has_the_title_what_happened_and_a_link(local, target, hook, after):
    task = local.task("Fix the login")
    emit(Event.PAUSED, task, "The last turn failed.")
    after(2)
    after(3600)
    assert hook.told() == [
        ("Fix the login", f"Work has paused: The last turn failed.\nhttp://kandev.test/tasks/{task.pk}")
    ]
    assert outbox.next_due() is None


@pytest.mark.both_databases
def test_event_that_is_rolled_back_is_never_told(local, target):
    with contextlib.suppress(ZeroDivisionError), transaction.atomic():
        emit(Event.FINISHED, local.task())
        assert Notice.objects.count() == 1
        raise ZeroDivisionError
    assert not Notice.objects.exists()


@pytest.mark.both_databases
def test_each_person_reads_their_own_language_and_time(local, member, target, hook, after, settings):
    settings.PUBLIC_URL = "https://kandev.example"
    member.language = "pt"
    member.save()
    targets.change(target, timezone="asia/tokyo")
    task = local.task()
    emit(Event.LIMIT, task, gettext_lazy("Paused"), until=datetime(2031, 1, 5, 18, tzinfo=UTC))
    after()
    [(_, body)] = hook.told()
    assert body == (
        "Limite de utilização atingido: Em pausa É reposto: Seg 03:00 (Asia/Tokyo)."
        f"\nhttps://kandev.example/tasks/{task.pk}"
    )


@pytest.mark.both_databases
def test_burst_becomes_one_message_with_the_pressing_news_first(local, target, hook, after):
    emit(Event.FINISHED, local.task("First"))
    after(2)
    for number in range(40):
        emit(Event.REVIEW, local.task(f"Task {number}"))
    stuck = local.task("Broken")
    emit(Event.PAUSED, stuck)
    emit(Event.PAUSED, stuck)
    after(9)
    assert len(hook.calls) == 1
    after(1)
    [_, (title, body)] = hook.told()
    assert title == "41 updates"
    assert body.startswith("Broken — Work has paused\n")
    assert f"And {40 - body.count('Ready for review')} more" in body
    assert len(body) < 2000


@pytest.mark.both_databases
def test_only_chosen_events_are_told(local, target, hook, after):
    emit(Event.REVIEW, local.task("Chosen at the time"))
    targets.change(target, events=["paused"])
    emit(Event.FINISHED, local.task("Never chosen"))
    emit(Event.PAUSED, local.task("Chosen"))
    after()
    assert [title for title, _ in hook.told()] == ["Chosen"]


@pytest.mark.parametrize("loss", ["membership", "account", "task"])
@pytest.mark.both_databases
def test_access_is_checked_again_when_sending(local, admin, member, target, hook, after, loss):
    task = local.task()
    emit(Event.FINISHED, task)
    if loss == "membership":
        update_workspace(local.workspace, members=[admin])
    elif loss == "account":
        member.is_active = False
        member.save()
    else:
        task.delete()
    after()
    assert (hook.calls, Notice.objects.count()) == ([], 0)


@pytest.mark.both_databases
def test_stranger_is_told_of_nothing(local, stranger, admin, hook):
    targets.add_url(stranger, hook.url)
    emit(Event.FINISHED, local.task())
    emit(Event.TRANSCRIPT_DONE, Session.objects.create(kind="recording", maker=admin))
    assert not Notice.objects.exists()


def report(user, task, idle_seconds, is_looking=True):
    glance = {"tab": "one tab", "task_id": task.pk, "is_looking": is_looking, "idle_ms": idle_seconds * 1000}
    assert browser_of(user).post("/looking", glance, content_type="application/json").status_code == 204


@pytest.mark.both_databases
def test_person_who_is_looking_is_not_pushed_but_others_are(local, admin, member, target, hook, other_hook, after):
    targets.add_url(admin, other_hook.url)
    seen, unseen = local.task("Seen"), local.task("Unseen")
    presence.record_presence(member, "one tab", seen.pk)
    presence.record_presence(member, "another", seen.pk)
    presence.clear_presence(member, "another")
    emit(Event.REVIEW, seen)
    emit(Event.REVIEW, unseen)
    after()
    report(member, seen, idle_seconds=0)
    after(60)
    assert [title for title, _ in hook.told()] == ["Unseen"]
    assert [title for title, _ in other_hook.told()] == ["2 updates"]


@pytest.mark.both_databases
def test_person_who_walked_away_from_the_open_page_is_told_after_all(local, member, target, hook, after):
    report(member, task := local.task("Left open"), idle_seconds=5)
    emit(Event.PAUSED, task)
    after()
    report(member, task, idle_seconds=15)
    after(15)
    assert hook.calls == []
    report(member, task, idle_seconds=120, is_looking=False)
    after(15)
    assert [title for title, _ in hook.told()] == ["Left open"]


@pytest.mark.both_databases
def test_request_that_was_seen_and_left_unanswered_is_told_after_all(local, member, target, hook, after):
    presence.record_presence(member, "tab", (task := asking(local)).pk)
    after()
    report(member, task, idle_seconds=0)
    assert hook.calls == []
    after(30)
    assert hook.told()[0][1].startswith("Needs a permission")


@pytest.mark.both_databases
def test_request_that_was_answered_meanwhile_is_not_told(local, target, hook, after):
    asking(local)
    Session.objects.update(state=Session.State.RUNNING)
    after()
    assert (hook.calls, Notice.objects.count()) == ([], 0)


@pytest.mark.both_databases
def test_failing_target_is_retried_ever_more_slowly_and_says_why(local, target, hook, after, caplog):
    hook.status = 503
    emit(Event.FINISHED, local.task())
    for seconds, calls in [(2, 1), (9, 1), (1, 2), (19, 2), (1, 3)]:
        after(seconds)
        assert len(hook.calls) == calls
    assert Target.objects.get().error == "The service refused the message. (HTTP 503)"
    assert "s3cret" not in caplog.text
    hook.status = 200
    after(40)
    after(3600)
    assert (len(hook.calls), Target.objects.get().error, Target.objects.get().failing_since) == (4, None, None)


@pytest.mark.both_databases
def test_news_is_given_up_after_a_day(local, target, hook, after):
    emit(Event.FINISHED, local.task())
    after(24 * 3600 + 1)
    assert (hook.calls, Notice.objects.count()) == ([], 0)


@pytest.mark.both_databases
def test_message_of_a_sender_that_died_is_sent_by_the_next(local, target, hook, clock, after):
    emit(Event.FINISHED, local.task())
    clock(2)
    lost = outbox.claim()
    after(29)
    assert hook.calls == []
    after(1)
    assert len(hook.calls) == 1
    outbox.finish_batch(lost, Undelivered(Problem.UNREACHABLE))
    assert Target.objects.get().error is None


@pytest.mark.both_databases
def test_event_during_a_send_is_not_taken_for_sent(local, target, hook, clock, after):
    emit(Event.FINISHED, local.task("Early"))
    clock(2)
    batch = outbox.claim()
    emit(Event.FINISHED, local.task("Late"))
    outbox.finish_batch(batch, None)
    after()
    assert [title for title, _ in hook.told()] == ["Late"]


@pytest.mark.both_databases
def test_two_runners_never_claim_one_target(local, target, clock, monkeypatch):
    emit(Event.FINISHED, local.task())
    clock(2)

    def overtaken_after_the_read():
        monkeypatch.setattr(outbox, "new_id", lambda: "quicker")
        assert Racer(outbox.claim).result()
        return "slower"

    monkeypatch.setattr(outbox, "new_id", overtaken_after_the_read)
    assert outbox.claim() is None


@pytest.mark.both_databases
def test_target_that_is_deleted_meanwhile_neither_fails_the_event_nor_keeps_the_loop_busy(local, target):
    task = local.task()
    telling = Racer(lambda: emit(Event.FINISHED, task), "^BEGIN" if connection.vendor == "sqlite" else "^INSERT")
    targets.remove(target)
    telling.result()
    assert (Notice.objects.count(), outbox.next_due()) == (1, None)


def test_target_that_hangs_holds_up_no_other(local, admin, target, hook, other_hook, monkeypatch):
    monkeypatch.setattr(outbox, "GATHER", timedelta(0))
    monkeypatch.setattr(outbox, "REST", timedelta(0))
    hook.open.clear()
    first, second = local.task("First"), local.task("Second")

    async def scenario():
        loop = asyncio.create_task(sender.keep_sending())
        await in_database(emit, Event.FINISHED, first)
        await asyncio.to_thread(wait_for, lambda: hook.calls, "the send that hangs")
        await in_database(targets.add_url, admin, other_hook.url)
        await in_database(emit, Event.FINISHED, second)
        await asyncio.to_thread(wait_for, lambda: other_hook.calls, "the other send")
        hanging = await in_database(Target.objects.get, pk=target.pk)
        assert hanging.token
        assert hanging.quiet_until > timezone.now()
        loop.cancel()
        await in_database(lambda: connection.close())

    asyncio.run(scenario())
    assert [title for title, _ in other_hook.told()] == ["Second"]


@pytest.mark.both_databases
def test_a_notice_is_held_against_the_task_s_status_when_it_is_sent(local, target, hook, after):
    mended, blocking, waiting = local.busy_session(), local.busy_session(), local.task("Next")
    set_waits(waiting, [blocking.identity.task_id])
    after(60)
    for session in (mended, blocking):
        session.finish("failed", reason="A secret in the output")
    mended.add("try again")
    after(2)
    [(_title, body)] = hook.told()
    assert body.startswith("Work has paused: The last turn failed. 1 task waits for it.\n")


def test_attempts_make_one_message_when_the_last_has_ended(local, target, hook, after):
    first = begin_attempts(local.user, local.workspace, "Task", "Do it", [Choice(local.agent)] * 3)
    good, *bad = (LocalSession(local, each) for each in Session.objects.order_by("task__created_at"))
    assert all(each.send() for each in (good, *bad))
    good.finish()
    after()
    assert hook.told() == []
    for each in bad:
        each.finish("failed")
    after()
    assert hook.told() == [("Task", f"Ready for review\nhttp://kandev.test/tasks/{first.pk}/attempts")]
