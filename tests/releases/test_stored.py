"""What a release stored opens whole in every later one. `record.py` made the samples, with that release's code."""

import json
from pathlib import Path

import pytest

from tests.releases.stored import read, serve
from tests.support.client import Socket
from tests.support.fake_arr import FakeArr
from tests.support.project import Project

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))


def differences(old, new, where):
    """An answer may gain members, and nothing else."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key, "missing"), f"{where} {key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where} {place}")
    elif old != new:
        yield f"{where}: was {old!r}, is {new!r}"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["folder", "backup"])
@pytest.mark.parametrize("release", FOLDERS, ids=lambda folder: f"release {folder.name}")
def test_everything_is_there_and_the_work_goes_on(release, form, tmp_path):
    held = json.loads((release / "held.json").read_text())
    with serve(release, form, tmp_path, held["tokens"]) as server:
        answers = held["folder"] | held[form]
        found = [line for key in answers for line in differences(answers[key], read(server, *key.split()), key)]
        assert not found, "\n".join(found)
        # A variable's value, and a key, that were stored in plain text.
        on_disk = b"".join(file.read_bytes() for file in server.home.glob("kandev.sqlite3*"))
        assert [secret for secret in ("not a secret", held["radarr_key"]) if secret.encode() in on_disk] == []
        assert "kandev_session" in server.sign_in("member").cookies

        project, session = Project(server), held["waiting"]
        (tmp_path / "moved").mkdir()
        server.ok("PATCH", f"/api/workspaces/{held['workspace']}", path=str(tmp_path / "moved"))
        server.ok("PATCH", f"/api/agents/{held['agent']}", command=project.command)
        Socket(server).queue("auto_run.set", session, enabled=True)
        assert project.until(session)["paused_reason"] is None
        first, second, third = project.log("prompt")
        assert (first["text"], second["text"]) == ("first 🙂", "second")
        assert third["text"].startswith("  third\n\tas typed ")
        assert (third["mode"], third["files"][0]["name"]) == ("plan", "bytes.bin")

        with FakeArr("radarr") as radarr:
            radarr.api_key = held["radarr_key"]
            server.ok("PATCH", f"/api/routing/servers/{held['radarr']}", url=radarr.url)
            [request] = server.ok("GET", "/api/queue/tasks?status=pending")["tasks"]
            outcome = server.ok("POST", f"/api/queue/tasks/{request['id']}/classify", library_id=held["films"])
            assert (outcome["state"], radarr.titles[603]["tags"]) == ("routed", [1])
    assert "Traceback" not in server.log.read_text()
