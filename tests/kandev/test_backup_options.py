import io
import shutil
import zipfile

import pytest
from django.core.management import CommandError

from kandev.server import passphrases
from tests.support.repositories import Checkout
from tests.support.server import Server


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_passphrase_and_unmerged_work_bring_everything_back(project, tmp_path, sandbox):
    server, repository = project.server, Checkout.create(project.folder, {"a.txt": "a", "gone.txt": "gone"})
    server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=sandbox)
    project.add_agent("Keyed", env={"API_KEY": "swordfish"})
    session, merged = project.session("shell"), project.session("shell")
    project.add(
        session, "echo b > b.txt; git add b.txt; git commit -qm B; echo edited > a.txt; rm gone.txt; echo c > c.txt"
    )
    project.add(merged, "true")
    project.until(session)
    project.until(merged)
    # As Notepad saves it, with the accent in two parts.
    (tmp_path / "passphrase").write_text("\ufeffcafe\u0301 au lait\r\n")
    assert "at least 8" in server.run("backup", "kandev.zip", "--passphrase-file", "-", input="short").stderr
    server.command("backup", "kandev.zip", "--passphrase-file", "passphrase")
    assert (server.home / "audio.key").read_bytes() not in (tmp_path / "kandev.zip").read_bytes()
    assert zipfile.ZipFile(tmp_path / "kandev.zip").namelist() == ["kandev-backup.json", "archive.encrypted"]

    # The machine is lost, and the repository is cloned again.
    server.stop()
    shutil.rmtree(server.home)
    repository.git("clone", "--no-local", "--single-branch", ".", str(tmp_path / "again"))
    shutil.rmtree(project.folder)
    (tmp_path / "again").rename(project.folder)
    (tmp_path / "fresh").mkdir()
    with Server(tmp_path / "fresh") as fresh:
        restore = ("restore", tmp_path / "kandev.zip", "--passphrase-file", "-")
        assert "--passphrase-file" in fresh.run(*restore[:2]).stderr
        assert "not this backup's passphrase" in fresh.run(*restore, input="café noir").stderr
        fresh.command(*restore, input="café au lait")
        assert len(list((fresh.home / "work").iterdir())) == 1

        wrong = {"KANDEV_AUDIO_KEY": "another key" * 4}
        assert "does not open the stored secrets" in fresh.run("backup", "wrong.zip", **wrong).stderr
        fresh.tokens, project.server = server.tokens, fresh.start()
        project.add(session, "git log -1 --format=%s; git status --short; cat a.txt")
        project.until(session)
        assert project.said(session)[-1].splitlines() == ["B", " M a.txt", " D gone.txt", "?? c.txt", "edited"]
        assert ["API_KEY"] in [agent["env_names"] for agent in fresh.ok("GET", "/api/agents")["agents"]]
        assert (list((fresh.home / "work").iterdir()), len(repository.branches())) == ([], 2)


@pytest.mark.parametrize("size", [0, 63, 64, 200])
def test_a_stream_opens_whole_or_not_at_all(monkeypatch, size):
    monkeypatch.setattr(passphrases, "FRAME_BYTES", 64)
    monkeypatch.setitem(passphrases.SCRYPT, "n", 2)
    plain, sealed = bytes(range(size)), io.BytesIO()
    stream = passphrases.Encrypting(sealed, "passphrase", bytes(16))
    stream.write(plain)
    stream.finish()

    def opened(data):
        passphrases.decrypt(io.BytesIO(data), target := io.BytesIO(), "passphrase")
        return target.getvalue()

    whole = sealed.getvalue()
    assert opened(whole) == plain
    for damaged in [whole + b"x", *(whole[:end] for end in range(len(whole)))]:
        with pytest.raises(CommandError):
            opened(damaged)
