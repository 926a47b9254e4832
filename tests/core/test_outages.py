import contextlib
import errno
import sqlite3

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from kandev.core.database import lock_timeout
from kandev.core.storage import WholeUploads
from tests.support.disks import small_disk
from tests.support.memory import MIB
from tests.support.races import Racer


def test_a_write_that_meets_another_programs_lock_says_so(local, api, client):
    client.force_login(local.user)
    rest, task = api(local.user), local.task()
    with contextlib.closing(sqlite3.connect(connection.settings_dict["NAME"])) as other, lock_timeout(0.01):
        other.execute("BEGIN IMMEDIATE")
        refused = rest.patch(f"/api/tasks/{task.pk}", {"title": "New"})
        assert (refused.status_code, refused.json()["code"]) == (503, "DATABASE_LOCKED")
        assert "has locked the database" in client.post("/sign-out").content.decode()
        for route in ("/", "/board", f"/tasks/{task.pk}", "/sessions", "/routing", "/settings", "/api/tasks"):
            assert client.get(route, follow=True).status_code == 200
        # On a connection that would wait for 30 seconds, with a token whose use has yet to be noted.
        assert Racer(lambda: rest.get("/api/tasks")).outcome.result(25).status_code == 200


def test_a_file_that_fills_the_disk_as_it_is_stored_is_not_left(settings, tmp_path):
    class Overtaken(ContentFile):
        def chunks(self):
            yield b"x" * MIB
            with disk.full():
                yield b"x" * MIB

    with small_disk(tmp_path / "small", 4) as disk:
        settings.MEDIA_ROOT = disk.folder
        with pytest.raises(OSError, match=str(errno.ENOSPC)):
            default_storage.save("attachments/one", Overtaken(b""))
        assert not default_storage.exists("attachments/one")


def test_an_upload_that_fills_the_temporary_folder_is_not_left(settings, tmp_path):
    with small_disk(tmp_path / "small", 1) as disk:
        settings.FILE_UPLOAD_TEMP_DIR = disk.folder
        handler = WholeUploads()
        handler.new_file("file", "big.bin", "", None)
        with pytest.raises(OSError, match=str(errno.ENOSPC)):
            handler.receive_data_chunk(bytes(2 * MIB), 0)
        assert disk.free == MIB
