import json
import shutil
import sqlite3
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from kandev.accounts.models import Token
from kandev.accounts.tokens import issue_token
from kandev.server import backups
from tests.support.audio import flac, tone
from tests.support.client import Socket
from tests.support.repositories import Checkout
from tests.support.schema import migrated_database
from tests.support.server import Server


def attach(project, content):
    form = {"files": {"file": ("note.txt", content)}, "data": {"workspace_id": project.workspace["id"]}}
    return project.server.http("POST", "/api/attachments", **form).json()["attachment_id"]


@pytest.fixture
def fresh(tmp_path):
    (tmp_path / "fresh").mkdir()
    with Server(tmp_path / "fresh") as server:
        yield server


@pytest.fixture(scope="module")
def archive(pristine_install):
    pristine_install.command("backup", "kandev.zip")
    return pristine_install.folder / "kandev.zip"


def edited(archive, folder, changes):
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(folder / "edited.zip", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, changes.get(name) or source.read(name))
    return folder / "edited.zip"


def test_a_running_install_comes_back_whole_and_runs_no_prompt_again(project, fresh, tmp_path):
    server, done = project.server, threading.Event()
    session = project.busy_session("one", "two")
    attach(project, b"kept")

    def keep_attaching():
        while not done.is_set():
            attach(project, b"kept")

    with ThreadPoolExecutor() as pool:
        attaching = pool.submit(keep_attaching)
        try:
            server.command("backup", "kandev.zip")
        finally:
            done.set()
        attaching.result()
    assert stat.S_IMODE((tmp_path / "kandev.zip").stat().st_mode) == 0o600
    assert [path.name for path in (server.home / "files").iterdir()] == ["attachments"]
    project.touch()
    project.until(session)
    server.stop()

    assert "may have run after the backup: 1" in fresh.command("restore", tmp_path / "kandev.zip")
    for key in ("secret.key", "audio.key"):
        assert (fresh.home / key).read_text() == (server.home / key).read_text()
    with closing(sqlite3.connect(fresh.home / "kandev.sqlite3")) as database:
        attachments = [row[0] for row in database.execute("SELECT id FROM kandev_queue_attachment WHERE owner_id")]

    fresh.tokens, project.server = server.tokens, fresh.start()
    assert {fresh.http("GET", f"/api/attachments/{key}").content for key in attachments} == {b"kept"}
    assert "restored from a backup" in project.until(session)["paused_detail"]
    assert project.waiting(session) == ["one", "two"]
    assert project.prompts() == ["[hold gate]", "one", "two"]


def test_a_restored_copy_leaves_the_live_installs_agents_worktrees_and_moves_alone(project, fresh, tmp_path):
    live = project.server
    Checkout.create(project.folder, {"a.txt": "a"})
    session = project.busy_session()
    task, done = f"/api/tasks/{session['task_id']}", project.workspace["steps"][-1]["id"]
    assert live.ok("POST", f"{task}/move", step_id=done, prompt="deploy")["deferred"]
    live.command("backup", "kandev.zip")
    fresh.command("restore", tmp_path / "kandev.zip")

    fresh.tokens, project.server = live.tokens, fresh.start()
    project.until(session)
    assert project.said(session, "notice")[0].endswith("not sent:\n\ndeploy")
    project.add(session, "in the copy")
    assert str(live.home) in project.until(session)["paused_detail"]

    project.server = live
    project.touch()
    project.until(session)
    assert [message["status"] for message in project.messages(session, "prompt")] == ["completed"] * 2
    live.stop()
    shutil.rmtree(live.home)
    project.server = fresh
    Socket(fresh).queue("drain", session)
    project.until(session)
    assert project.prompts() == ["[hold gate]", "deploy", "in the copy"]
    assert project.log("session/load")[0]["cwd"].startswith(str(fresh.home))
    assert not live.home.exists()


def test_a_backup_whose_key_does_not_open_the_audio_is_no_success(install):
    key = {"KANDEV_AUDIO_KEY": "k" * 40}
    (install.folder / "call.flac").write_bytes(flac(tone(1)))
    install.command("import", "call.flac", "--user", "admin", **key)
    done = install.run("backup", "kandev.zip")
    assert (done.returncode, "with the server's KANDEV_AUDIO_KEY" in done.stderr) == (1, True)
    install.command("backup", "kandev.zip", **key)


def test_a_file_that_is_deleted_during_a_backup_is_still_in_it(admin, tmp_path, monkeypatch):
    name, link_files = default_storage.save("attachments/x", ContentFile(b"kept")), backups._link_files

    def delete_a_row_and_then_its_file():
        Token.objects.all().delete()
        default_storage.delete(name)
        connection.close()

    def link_files_late(links):
        deleter.start()
        deleter.join(1)
        link_files(links)

    issue_token(admin)
    deleter = threading.Thread(target=delete_a_row_and_then_its_file)
    monkeypatch.setattr(backups, "_link_files", link_files_late)
    backups.back_up(tmp_path / "kandev.zip")
    deleter.join()

    with zipfile.ZipFile(tmp_path / "kandev.zip") as archive:
        assert archive.read("files/attachments/x") == b"kept"
        with closing(sqlite3.connect(archive.extract("kandev.sqlite3", tmp_path))) as database:
            assert database.execute("SELECT count(*) FROM accounts_token").fetchone() == (1,)


def test_an_archive_in_format_1_opens(fresh):
    """Spelled out here, so that no change to `kandev backup` can change it."""
    with zipfile.ZipFile(fresh.folder / "old.zip", "w") as old:
        old.writestr(
            "kandev-backup.json", '{"format": 1, "kandev": "1.0.0", "created_at": "2026-01-01T00:00:00+00:00"}'
        )
        old.writestr("secret.key", "s" * 64)
        old.writestr("audio.key", "a" * 64)
        old.write(migrated_database(), "kandev.sqlite3")
        old.writestr("files/attachments/x", "kept")
    fresh.command("restore", "old.zip")
    assert (fresh.home / "files/attachments/x").read_text() == "kept"
    assert (fresh.home / "audio.key").read_text() == "a" * 64
    with closing(sqlite3.connect(fresh.home / "kandev.sqlite3")) as database:
        assert database.execute("SELECT count(*) FROM accounts_user").fetchone() == (0,)


class TestRestoreRefuses:
    def refusal(self, server, path, **env):
        done = server.run("restore", path, **env)
        assert done.returncode == 1
        assert not (server.home / "kandev.sqlite3").exists()
        [line] = done.stderr.splitlines()
        return line

    def test_a_folder_with_data(self, install, archive):
        assert "already holds data" in install.run("restore", archive).stderr

    def test_a_cut_archive(self, fresh, archive, tmp_path):
        (tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:-200])
        assert "cut short" in self.refusal(fresh, tmp_path / "cut.zip")

    def test_a_damaged_archive(self, fresh, archive, tmp_path):
        data = bytearray(archive.read_bytes())
        data[len(data) // 2] ^= 0xFF
        (tmp_path / "damaged.zip").write_bytes(data)
        assert "is damaged" in self.refusal(fresh, tmp_path / "damaged.zip")

    def test_a_newer_format(self, fresh, archive, tmp_path):
        newer = edited(archive, tmp_path, {"kandev-backup.json": json.dumps({"format": 2})})
        assert "Upgrade Kandev" in self.refusal(fresh, newer)

    def test_another_audio_key(self, fresh, archive):
        assert "KANDEV_AUDIO_KEY is not the key" in self.refusal(fresh, archive, KANDEV_AUDIO_KEY="k" * 40)


def test_backup_replaces_an_earlier_backup_and_nothing_else(pristine_install, archive):
    pristine_install.command("backup", archive)
    done = pristine_install.run("backup", pristine_install.home / "secret.key")
    assert "exists and is not a Kandev backup" in done.stderr


def test_backup_of_the_wrong_folder_is_no_success(fresh):
    assert "Check KANDEV_HOME" in fresh.run("backup", "kandev.zip").stderr
