"""A copy of an install does nothing by itself, however it was made."""

import shutil
import subprocess
import threading

import pytest
from django.db import connection

from kandev.core import schema
from kandev.core.models import Install
from kandev.server import copy_detection
from kandev.server.takeover import is_suspended, take_over
from tests.support.fake_seerr import FakeSeerr
from tests.support.forms import browser_of
from tests.support.races import Racer
from tests.support.receivers import Receiver
from tests.support.waiting import wait_for


@pytest.fixture
def started(transactional_db, settings, tmp_path):
    settings.HOME = tmp_path / "home"
    settings.HOME.mkdir()
    copy_detection.take_over_if_copied()
    return settings.HOME


def save_and_put_back(server, cluster, saved):
    """Yields between the two. Both are done with the system's own tools, into the very same place."""
    if cluster:
        url = server.env["KANDEV_DATABASE_URL"]
        subprocess.run([cluster.programs / "pg_dump", "--format=custom", f"--file={saved}", url], check=True)
        yield
        subprocess.run([cluster.programs / "pg_restore", "--clean", "--no-owner", f"--dbname={url}", saved], check=True)
    else:
        server.process.suspend()
        subprocess.run(["cp", "-a", server.home, saved], check=True)
        server.process.resume()
        yield
        shutil.rmtree(server.home)
        subprocess.run(["cp", "-a", saved, server.home], check=True)
    yield


@pytest.mark.both_databases
def test_a_plain_copy_runs_calls_and_sends_nothing_until_a_person_says_so(project, cluster, tmp_path):
    server, schedules = project.server, f"/api/workspaces/{project.workspace['id']}/schedules"
    with FakeSeerr() as seerr, Receiver() as hook:
        server.ok("PUT", "/api/routing/seerr", url=seerr.url, api_key=seerr.api_key)
        server.ok("POST", schedules, name="Yearly", cron="0 0 1 6 *", title="Tidy")
        session = project.busy_session("one", "two")
        next(steps := save_and_put_back(server, cluster, tmp_path / "saved"))
        project.touch()
        project.until(session)
        server.stop()
        next(steps)

        seerr.calls.clear()
        server.start()
        assert "restored from a backup" in project.until(session)["paused_detail"]
        assert not server.ok("GET", schedules)["schedules"][0]["is_active"]
        # A person's own prompt runs, which gives the other loops time to act.
        server.ok("POST", "/api/notification-targets", url=f"json://127.0.0.1:{hook.server_port}/hook")
        other = project.session()
        project.add(other, "[fail -32603]")
        project.until(other)
        server.stop()
        server.start()
        assert server.log.read_text().count("kandev resume") == 2
        assert (seerr.calls, hook.calls) == ([], [])

        server.command("resume")
        wait_for(lambda: seerr.calls and hook.calls, "Seerr to be read, and the notification")
        assert project.waiting(session) == ["one", "two"]
        assert project.prompts() == ["[hold gate]", "one", "two", "[fail -32603]"]
        server.crash()
        server.start()
        assert server.log.read_text().count("kandev resume") == 2
        server.stop()
        assert "kandev resume" in server.command("take_over")
        assert server.start().log.read_text().count("kandev resume") == 3


def test_an_older_database_in_the_same_folder_is_a_copy(started):
    older = Install.objects.get().mark
    copy_detection.take_over_if_copied()
    assert not is_suspended()
    Install.objects.update(mark=older)
    copy_detection.take_over_if_copied()
    assert is_suspended()


def test_two_starts_at_once_do_not_take_the_database_for_a_copy(started, monkeypatch):
    has_tried = threading.Event()

    class WatchedLock(schema.FileLock):
        def _acquire(self):
            super()._acquire()
            if not self.is_locked:
                has_tried.set()

    monkeypatch.setattr(schema, "FileLock", WatchedLock)
    first = Racer(copy_detection.take_over_if_copied, pause_at="^UPDATE .*mark")
    second = Racer(copy_detection.take_over_if_copied)
    wait_for(lambda: has_tried.is_set() or second.outcome.done(), "the second start to wait or end")
    first.result(), second.result()
    copy_detection.take_over_if_copied()
    assert not is_suspended()


def test_a_mark_that_cannot_be_saved_leaves_the_old_one_good(started):
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA query_only = ON")
        copy_detection.renew_mark()
        cursor.execute("PRAGMA query_only = OFF")
    copy_detection.take_over_if_copied()
    assert (is_suspended(), len(list((started / copy_detection.MARKS).iterdir()))) == (False, 1)


@pytest.mark.both_databases
def test_pages_say_so_and_only_an_admin_resumes(admin, member):
    take_over()
    admins, members = browser_of(admin), browser_of(member)
    assert "restored copy" in members.get("/").text
    assert ["Resume background work" in each.get("/").text for each in (admins, members)] == [True, False]
    assert (members.post("/resume").status_code, is_suspended()) == (403, True)
    # Twice, as from a second tab.
    assert [admins.post("/resume").status_code for _ in range(2)] == [302, 302]
    assert "restored copy" not in members.get("/").text
