"""What a release stored opens whole in every later one. `record.py` made the samples, with that release's code."""

import json
from pathlib import Path

import pytest

from tests.releases.stored import read, serve
from tests.support.client import Socket
from tests.support.fake_arr import FakeArr
from tests.support.project import Project
from tests.support.waiting import wait_for

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))
# What people and agents wrote or chose. Other members describe the moment, or follow from these.
STORED = set(
    """
    id name title description text content prompt command env_names members usernames tags path agent_id step_id
    from_step to_step on_done_id on_failure_id current_session_id archived_at created_at waits_for base_branch
    sandbox use_worktrees use_checkpoints setup_command daily_budget max_turn_minutes max_per_session approve_all
    on_limit auto_run auto_merge_enabled queued_by sender kind status model plan_mode context_files ref attachment_id
    size chosen answered_by input output old_text new_text entry_id outcome file_count added removed line number url
    cron timezone is_active events display_name discord_user_id started_at ended_at corrected edited audio_available
    media_type tmdb_id tvdb_id year seasons library_id routing root_folder_path quality_profile_id monitor genres
    year_to secret models default_model
    """.split()  # noqa: SIM905
)
COUNT_UNINDEXED = "from kandev_search.indexer import unindexed_sessions as left; print(left().count())"
OPEN_SECRETS = """
from django.apps import apps
from kandev.core.encrypted import EncryptedDict, EncryptedText
for model in apps.get_models():
    for field in model._meta.fields:
        if isinstance(field, EncryptedDict | EncryptedText):
            print([getattr(row, field.name) for row in model.objects.all()])
"""


def differences(old, new, where):
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            has_members = isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value))
            if key in STORED or has_members:
                yield from differences(value, new.get(key, "missing"), f"{where} {key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where} {place}")
    elif old != new:
        yield f"{where}: was {old!r}, is {new!r}"


def check_sandboxed_task(project, session, form):
    """Its folder is as it was left. That release's backup held no stash, ignored file or checkpoint's files."""
    server, task = project.server, f"/api/tasks/{session['task_id']}"

    def output_of(script):
        project.add(session, script)
        assert project.until(session)["paused_reason"] is None
        return project.said(session)[-1].splitlines()

    found = output_of(f"git log -1 --format=%s; cat app.py new.txt; test -e {server.home}/secret.key || echo confined")
    assert found == ["Two", "one", "two", "three", "new", "confined"]
    if form == "folder":
        assert output_of("git show stash:app.py | tail -1; cat a.db") == ["aside", "x"]
        second = server.ok("GET", f"{task}/checkpoints")["checkpoints"][1]
        server.ok("POST", f"{task}/checkpoints/{second['id']}/restore")
        assert output_of("cat app.py; ls") == ["one", "two", "a.db", "app.py"]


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
        secrets = ["not a secret", *(held[key] for key in held if key.endswith(("_key", "_token")))]
        assert [secret for secret in secrets if secret.encode() in on_disk] == []
        opened = server.command("shell", "-v0", "-c", OPEN_SECRETS)
        assert [secret for secret in secrets if secret not in opened] == []
        assert "kandev_session" in server.sign_in("member").cookies

        project, session = Project(server), held["waiting"]
        if "sandboxed" in held:
            check_sandboxed_task(project, held["sandboxed"], form)
        else:
            (tmp_path / "moved").mkdir()
            server.ok("PATCH", f"/api/workspaces/{held['workspace']}", path=str(tmp_path / "moved"))
        server.ok("PATCH", f"/api/agents/{held['agent']}", command=project.command)
        Socket(server).queue("auto_run.set", session, enabled=True)
        assert project.until(session)["paused_reason"] is None
        first, second, third = project.log("prompt")
        assert (first["text"], second["text"]) == ("first 🙂", "second")
        assert third["text"].startswith("  third\n\tas typed ")
        assert (third["mode"], third["files"][0]["name"]) == ("plan", "bytes.bin")
        wait_for(lambda: server.ok("GET", "/api/search?q=third+typed")["total"], "a hit")
        wait_for(lambda: server.command("shell", "-v0", "-c", COUNT_UNINDEXED) == "0", "the index")

        with FakeArr("radarr") as radarr:
            radarr.api_key = held["radarr_key"]
            server.ok("PATCH", f"/api/routing/servers/{held['radarr']}", url=radarr.url)
            [request] = server.ok("GET", "/api/queue/tasks?status=pending")["tasks"]
            outcome = server.ok("POST", f"/api/queue/tasks/{request['id']}/classify", library_id=held["films"])
            assert (outcome["state"], radarr.titles[603]["tags"]) == ("routed", [1])
    assert "Traceback" not in server.log.read_text()
