import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kandev.core import scratch
from kandev.core.scratch import delete_abandoned, temporary_folder

HOLD = """
from kandev.core.scratch import temporary_folder
with temporary_folder() as folder:
    (folder / "index").touch()
    print(folder, flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_another_processes_folder_stays_until_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", HOLD], stdin=-1, stdout=-1, text=True) as holder:
        folder = Path(holder.stdout.readline().strip())
        delete_abandoned()
        assert (folder / "index").exists()
        holder.kill()
    delete_abandoned()
    assert not folder.exists()


def test_a_folder_outlives_a_sweep_as_it_is_made_and_goes_after_use(tmp_path, monkeypatch):
    locked = scratch._locked

    def sweep_first(folder):
        monkeypatch.setattr(scratch, "_locked", locked)
        delete_abandoned()
        return locked(folder)

    monkeypatch.setattr(scratch, "_locked", sweep_first)
    with temporary_folder() as folder:
        delete_abandoned()
        (folder / "index").touch()
    assert list(tmp_path.iterdir()) == []


def test_the_sweep_follows_no_link_and_takes_nothing_else(tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "notes").touch()
    (tmp_path / f"{scratch.PREFIX}link").symlink_to(work)
    delete_abandoned()
    assert (work / "notes").exists()


def test_a_folder_that_cannot_be_written_to_goes_too(tmp_path):
    script = f"{HOLD}    (folder / 'cache/module').mkdir(parents=True); (folder / 'cache').chmod(0o555)"
    # Root would delete it anyway.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run([*as_a_user, sys.executable, "-c", script], input=b"\n", check=True)
    assert list(tmp_path.iterdir()) == []
