"""Fills an install with samples, and keeps its data folder, its backup and what it answered about both.

To record a release, run this in its checkout, with espeak-ng installed:

RELEASE=tests/releases/NUMBER pytest tests/releases/record.py
"""

import json
import os
import shutil
import subprocess
import wave
import zipfile
from pathlib import Path

import numpy as np

from tests.releases.stored import ROOT, read, serve
from tests.support import audio
from tests.support.client import Socket
from tests.support.fake_arr import FakeArr, seerr_notice
from tests.support.project import AGENT, Project
from tests.support.recordings import SUBTITLES
from tests.support.repositories import Checkout
from tests.support.server import Server
from tests.support.waiting import wait_for


def attach(project, name, content):
    form = {"files": {"file": (name, content)}, "data": {"workspace_id": project.workspace["id"]}}
    return {"attachment_id": project.server.http("POST", "/api/attachments", **form).json()["attachment_id"]}


def add_tasks(server):
    project, socket = Project(server), Socket(server)
    Checkout.create(project.folder, {"app.py": "one = 1\n"})
    command = ["python3", str(shutil.copy(AGENT, ROOT)), str(project.script)]
    server.ok("PATCH", f"/api/agents/{project.agent}", command=command, env={"SAMPLE_KEY": "not a secret"})
    server.ok("PATCH", "/api/settings/queue", max_per_session=7)
    workspace, steps = f"/api/workspaces/{project.workspace['id']}", project.workspace["steps"]
    server.ok("PATCH", workspace, setup_command="true")
    check = {"agent_id": "shell", "prompt": "echo checked", "on_done_id": steps[2]["id"]}
    step = server.ok("POST", f"{workspace}/steps", name="Verificação", **check)

    done = project.session(task=project.task("Finished 完成", description="Two\nlines"))
    files = [attach(project, "notes é.txt", "Olá\r\n".encode())]
    socket.add(done, "[work][ask][sh echo two >> app.py]", attachments=files, model="deep", client_queue_id="sent")
    project.answer(done, user="member")
    project.until(done)
    server.ok("POST", f"/api/tasks/{done['task_id']}/move", step_id=step["id"])
    wait_for(lambda: server.ok("GET", f"/api/tasks/{done['task_id']}")["step_id"] == steps[2]["id"], "the check")
    server.ok("PUT", f"/api/sessions/{done['session_id']}/tags", tags=["kept"])

    failed = project.session(task=project.task("Failed"))
    socket.queue("auto_run.set", failed, enabled=False)
    project.add(failed, "[fail -32603]", "held by a failure")
    socket.queue("auto_run.set", failed, enabled=True)
    wait_for(lambda: project.status(failed)["paused_reason"], "the failure")

    waiting = project.session(task=project.task("Waiting"))
    socket.queue("auto_run.set", waiting, enabled=False)
    details = {"context_files": ["app.py"], "entity_references": [{"ref": "sample:1"}], "plan_mode": True}
    files = [attach(project, "bytes.bin", bytes(range(256)))]
    last = socket.add(waiting, "  third\n\tas typed ", attachments=files, client_queue_id="waiting", **details)
    first = Socket(server, "member").add(waiting, "first 🙂")
    second = socket.add(waiting, "second")
    socket.queue("reorder", waiting, ordered_ids=[first["id"], second["id"], last["id"]])
    socket.queue("auto_merge.set", waiting, enabled=True)

    server.ok("POST", f"/api/tasks/{project.task('Archived')}/archive")
    # Still running when the server is stopped.
    project.busy_session("behind an interrupted turn")
    return {"waiting": waiting, "agent": project.agent, "workspace": project.workspace["id"]}


def spoken(words):
    subprocess.run(["espeak-ng", "-s", "140", "-w", ROOT / "spoken.wav", words], check=True)
    with wave.open(str(ROOT / "spoken.wav")) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()
    moments = np.arange(0, len(samples), rate / audio.RATE)
    return audio.encode(np.interp(moments, np.arange(len(samples)), samples).astype(np.int16), "ogg", "libopus")


def add_recordings(server):
    form = {"files": {"file": ("standup.vtt", SUBTITLES)}, "data": {"title": "From subtitles"}}
    route = "/api/sessions/" + server.http("POST", "/api/sessions/import", **form).json()["id"]
    server.ok("PUT", f"{route}/shares", usernames=["member"])
    server.ok("PUT", f"{route}/tags", "member", tags=["budget", "預算"])

    people = [
        {"discord_user_id": str(100 * n), "display_name": name} for n, name in enumerate(["Chair", "Guest", "Shy"], 1)
    ]
    people[1]["username"] = "member"
    opening = {"participants": people, "channel_name": "standup", "started_at": "2026-08-21T12:00:00Z"}
    route = "/api/sessions/" + server.ok("POST", "/api/sessions", **opening)["id"]
    for n, words in enumerate(["Good morning, everybody.", "The tests are green.", "Thank you very much."], 1):
        track, sound = f"{route}/tracks/{100 * n}/audio", spoken(words)
        query = {"started_at": f"2026-08-21T12:00:{20 * n - 20:02}Z", "language": "en"}
        if n == 2:
            server.http("PATCH", track, params=query | {"offset": 0}, data=sound[:3000]).raise_for_status()
            server.http("PATCH", track, params={"offset": 3000}, data=sound[3000:]).raise_for_status()
        else:
            server.http("PUT", track, params=query, data=sound).raise_for_status()
    server.ok("POST", f"{route}/close")
    wait_for(lambda: server.ok("GET", f"{route}/status")["state"] == "ready", "the transcript", 900)
    server.ok("PUT", f"{route}/name", title="With audio", description="Synthesized speech")
    server.ok("DELETE", f"{route}/tracks/300/audio")


def add_routing(server, radarr):
    arr = server.ok(
        "POST", "/api/routing/servers", name="Radarr", kind="radarr", url=radarr.url, api_key=radarr.api_key
    )
    mapping = {"server_id": arr["id"], "root_folder_path": "/movies", "quality_profile_id": 4, "tags": [1]}
    films = server.ok("POST", "/api/routing/libraries", name="Films", media_type="movie", **mapping)["id"]
    shows = server.ok("POST", "/api/routing/libraries", name="Shows", media_type="tv", monitor="future")["id"]
    server.ok("POST", "/api/routing/rules", name="Old dramas", library_id=films, genres=["Drama"], year_to=1970)

    def request(title, media_type="movie", **facts):
        made = server.ok("POST", "/api/queue/tasks", media_type=media_type, title=title, **facts)
        return f"/api/queue/tasks/{made['id']}"

    routed = server.ok("POST", request("Spirited Away", tmdb_id=129) + "/classify", library_id=films)
    server.ok("POST", f"/api/routing/history/{routed['classificationId']}/check")
    server.ok("POST", request("No id", year=1922) + "/classify", library_id=films)
    server.ok("POST", request("Breaking Bad", "tv", tvdb_id=81189, seasons=[1, 2]) + "/classify", library_id=shows)
    server.ok("POST", request("Dismissed") + "/cancel")
    secret = {"Authorization": server.ok("GET", "/api/routing/webhook")["secret"]}
    server.http("POST", "/api/webhook/request", None, secret, json=seerr_notice()).raise_for_status()
    return {"radarr": arr["id"], "radarr_key": radarr.api_key, "films": films}


def questions(server):
    """Who asks for which route."""
    yield from (("admin", f"/api/{name}") for name in ("agents", "workspaces", "settings/queue", "queue/tasks"))
    yield from (("admin", f"/api/routing/{name}") for name in ("servers", "libraries", "rules", "history", "webhook"))
    for user in server.tokens:
        yield from ((user, f"/api/{name}") for name in ("sessions", "tags", "tasks", "tasks?archived=true"))
    yield "member", "/api/sessions?q=%E9%A0%90"
    for task in server.ok("GET", "/api/tasks")["tasks"]:
        yield from (("admin", f"/api/tasks/{task['id']}/{part}") for part in ("sessions", "history"))
    for session in server.ok("GET", "/api/sessions")["sessions"]:
        parts = ["transcript"]
        if session["kind"] == "agent":
            parts += ["queue", "messages?after=0", "options"]
            parts += [f"queue/receipt?client_queue_id={key}" for key in ("sent", "waiting")]
            route = f"/api/sessions/{session['id']}"
            messages = server.ok("GET", f"{route}/messages?after=0")["messages"]
            for prompt in [*server.ok("GET", f"{route}/queue")["entries"], *(one["details"] for one in messages)]:
                yield from (
                    ("admin", f"/api/attachments/{one['attachment_id']}") for one in prompt.get("attachments", ())
                )
        else:
            parts += ["status", "shares", "export/vtt"]
            parts += [f"tracks/{track['discord_user_id']}/audio" for track in session["tracks"]]
        yield from (("admin", f"/api/sessions/{session['id']}/{part}") for part in parts)


def test_record():
    target = Path(os.environ["RELEASE"]).resolve()
    ROOT.mkdir()
    with Server(ROOT) as server, FakeArr("radarr") as radarr:
        server.env |= {"KANDEV_WHISPER_MODEL": audio.whisper_folder(), "KANDEV_AUDIO_RETENTION_DAYS": "0"}
        server.add_people()
        add_recordings(server.start())
        held = {"tokens": server.tokens} | add_routing(server, radarr) | add_tasks(server)
        asked = list(questions(server))
        server.command("backup", target / "backup.zip")
    (target / "backup.zip").chmod(0o644)
    with zipfile.ZipFile(target / "folder.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for pattern in ("kandev.sqlite3*", "*.key", "files/**/*"):
            for file in sorted(server.home.glob(pattern)):
                archive.write(file, file.relative_to(server.home))
    shutil.rmtree(ROOT)

    for form in ("folder", "backup"):
        ROOT.mkdir()
        with serve(target, form, ROOT, held["tokens"]) as server:
            answers = {f"{user} {route}": read(server, user, route) for user, route in asked}
        held[form] = {key: answer for key, answer in answers.items() if answer != held.get("folder", {}).get(key)}
        shutil.rmtree(ROOT)
    (target / "held.json").write_text(json.dumps(held, indent=1, ensure_ascii=False) + "\n")
