"""Fills an install with samples, and keeps its data folder, its backup and what it answered about both.

To record a release, run this in its checkout, with espeak-ng installed. The checkout's path gets into
the samples, so put it in a plain place, such as /tmp/kandev-release:

RELEASE=tests/releases/NUMBER pytest tests/releases/record.py
"""

import json
import os
import shutil
import subprocess
import tarfile
import wave
import zipfile
from pathlib import Path

import numpy as np

from tests.releases.stored import ROOT, read, serve
from tests.support import audio
from tests.support.client import Socket
from tests.support.fake_arr import FakeArr, seerr_notice
from tests.support.fake_seerr import FakeSeerr
from tests.support.forges import FakeForge
from tests.support.minutes import KEY, Endpoint
from tests.support.project import AGENT, Project
from tests.support.recordings import SUBTITLES
from tests.support.repositories import Checkout
from tests.support.server import Server
from tests.support.voice_model import voice_model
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


def add_sandboxed_task(server, forge):
    """With a pull request, two checkpoints, a stash, and files that are not committed."""
    project, repository = Project(server), Checkout.create(ROOT / "shop", {"app.py": "one\n", ".gitignore": "*.db\n"})
    repository.git("clone", "--bare", ".", str(ROOT / "remote"))
    repository.git("remote", "add", "origin", str(ROOT / "remote"))
    server.ok("DELETE", f"/api/workspaces/{project.workspace['id']}")
    server.ok("DELETE", f"/api/agents/{project.agent}")
    choices = {"sandbox": True, "use_checkpoints": True, "daily_budget": 12, "max_turn_minutes": 45}
    project.workspace = server.ok("POST", "/api/workspaces", name="Shop", path=str(repository.folder), **choices)
    workspace, session = f"/api/workspaces/{project.workspace['id']}", project.session("shell", project.task("Boxed"))
    task = f"/api/tasks/{session['task_id']}"
    project.add(session, "echo two >> app.py; git commit -qam Two")
    project.until(session)
    server.ok("PUT", f"{workspace}/forge", kind="github", url=forge.url, token=forge.TOKEN)
    server.ok("POST", f"{task}/pull-request", title="Add two")
    project.add(session, "echo aside >> app.py; git stash -q; echo three >> app.py; echo new > new.txt; echo x > a.db")
    project.until(session)
    wait_for(lambda: len(server.ok("GET", f"{task}/checkpoints")["checkpoints"]) == 2, "the checkpoints")
    server.ok("PUT", f"{task}/review/first", path="app.py", line=2, text="Why two?")
    project.task("Afterwards", waits_for=[session["task_id"]])

    nightly = {"name": "Nightly", "cron": "30 2 * * 1-5", "timezone": "Europe/Lisbon", "title": "Update packages"}
    server.ok("POST", f"{workspace}/schedules", **nightly, description="Carefully")
    # Or it would be due by the time that the samples are opened.
    server.command("shell", "-c", "Schedule.objects.update(next_run_at='2999-01-01T02:30Z')")
    return {"sandboxed": session, "shop": project.workspace["id"], "forge_token": forge.TOKEN}


def spoken(words, voice="en"):
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", ROOT / "spoken.wav", words], check=True)
    with wave.open(str(ROOT / "spoken.wav")) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()
    moments = np.arange(0, len(samples), rate / audio.RATE)
    return np.interp(moments, np.arange(len(samples)), samples).astype(np.int16)


def opus(*clips):
    return audio.encode(np.concatenate(clips), "ogg", "libopus")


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
        track, sound = f"{route}/tracks/{100 * n}/audio", opus(spoken(words))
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


def add_voices_and_minutes(server, endpoint):
    one = spoken("The budget page is slow today. We should make it faster.")
    other = spoken("I will look at it on Monday. Thank you very much.", "en-us+Annie")
    sound = opus(one, audio.silence(2), other)
    form = {"files": {"file": ("call.ogg", sound)}, "data": {"title": "Two voices", "language": "en", "voices": 2}}
    route = "/api/sessions/" + server.http("POST", "/api/sessions/import", **form).json()["id"]
    wait_for(lambda: server.ok("GET", f"{route}/status")["state"] == "ready", "the words", 900)
    wait_for(lambda: not server.ok("GET", f"{route}/status")["voices_pending"], "the voices", 900)
    first, *others = server.ok("GET", f"{route}/sentences")["sentences"]
    last = next(each for each in others if each["discord_user_id"] != first["discord_user_id"])
    server.ok("PATCH", f"{route}/tracks/{last['discord_user_id']}", display_name="Caller", username="member")
    server.ok("PATCH", f"{route}/sentences/{first['id']}", text="The budget page is slow, as corrected.")
    server.command("shell", "-c", f"Writer.objects.create(url={endpoint.url!r}, model='small', api_key={KEY!r})")
    server.ok("POST", f"{route}/minutes")
    wait_for(lambda: server.ok("GET", f"{route}/minutes")["state"] == "ready", "the minutes")
    server.ok("POST", f"{route}/minutes/items", kind="decision", text="Added by a person.")
    return {"minutes": route, "minutes_key": KEY}


def add_settings(server, seerr):
    server.ok("POST", "/api/saved-prompts", name="tidy", text="Tidy up.")
    server.ok("PUT", "/api/routing/seerr", url=seerr.url, api_key=seerr.api_key)
    # No sample has this event, so nothing is sent.
    target = {"url": "json://127.0.0.1/sample-hook", "name": "Hook", "events": ["loop_stopped"]}
    server.ok("POST", "/api/notification-targets", **target)
    server.tokens["reader"] = server.command("token", "member", "--scope", "read", "--label", "Dashboard")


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


def questions(server, held):
    """Who asks for which route."""
    yield from (("admin", f"/api/{name}") for name in ("agents", "workspaces", "settings/queue", "queue/tasks"))
    yield from (("admin", f"/api/routing/{name}") for name in ("servers", "libraries", "rules", "history", "webhook"))
    yield from (("admin", f"/api/{name}") for name in ("saved-prompts", "notification-targets", "routing/seerr"))
    yield from (("admin", f"/api/workspaces/{held['shop']}/{part}") for part in ("schedules", "forge"))
    for part in ("checkpoints", "pull-request", "review"):
        yield "admin", f"/api/tasks/{held['sandboxed']['task_id']}/{part}"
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
            parts += ["status", "shares", "sentences", "minutes"]
            parts += [f"tracks/{track['discord_user_id']}/audio" for track in session["tracks"]]
        yield from (("admin", f"/api/sessions/{session['id']}/{part}") for part in parts)


def only_what_matters(member):
    """Leave out git's sample hooks, and a sandbox's links to this machine's toolchains."""
    return None if member.issym() or member.name.endswith(".sample") else member


def test_record():
    target = Path(os.environ["RELEASE"]).resolve()
    ROOT.mkdir()
    with (
        Server(ROOT) as server,
        FakeArr("radarr") as radarr,
        FakeSeerr() as seerr,
        FakeForge("github") as forge,
        Endpoint() as endpoint,
    ):
        server.env["KANDEV_VOICE_MODEL"] = voice_model()
        server.env |= {"KANDEV_WHISPER_MODEL": audio.whisper_folder(), "KANDEV_AUDIO_RETENTION_DAYS": "0"}
        server.add_people()
        add_recordings(server.start())
        add_settings(server, seerr)
        held = {"tokens": server.tokens} | add_voices_and_minutes(server, endpoint) | add_routing(server, radarr)
        held |= add_sandboxed_task(server, forge) | add_tasks(server)
        asked = list(questions(server, held))
        server.command("backup", target / "backup.zip", "--with-work")
    (target / "backup.zip").chmod(0o644)
    with zipfile.ZipFile(target / "folder.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for pattern in ("kandev.sqlite3*", "*.key", "files/**/*"):
            for file in sorted(server.home.glob(pattern)):
                archive.write(file, file.relative_to(server.home))
    with tarfile.open(target / "git.tar.xz", "w:xz") as archive:
        for folder in ("shop", "work", "home/worktrees"):
            archive.add(ROOT / folder, folder, filter=only_what_matters)
    shutil.rmtree(ROOT)

    for form in ("folder", "backup"):
        ROOT.mkdir()
        with serve(target, form, ROOT, held["tokens"]) as server:
            answers = {f"{user} {route}": read(server, user, route) for user, route in asked}
        held[form] = {key: answer for key, answer in answers.items() if answer != held.get("folder", {}).get(key)}
        shutil.rmtree(ROOT)
    (target / "held.json").write_text(json.dumps(held, indent=1, ensure_ascii=False) + "\n")
