"""Schemathesis over every route. FUZZ_EXAMPLES is how many valid requests each gets, and as many invalid.

Requests go straight to Django. No runner is there, so no generated prompt is ever run.
"""

import collections
import contextlib
import os
import re
import subprocess
import sys
import uuid
from functools import cached_property
from random import Random
from unittest import SkipTest

import pytest
import schemathesis
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import call_command
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable

from kandev.accounts.tokens import issue_token
from kandev_recordings.models import Upload
from tests.support import audio
from tests.support.fake_arr import FakeArr
from tests.support.machine import program
from tests.support.project import AGENT

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
# The quick run is on PostgreSQL alone, which refuses more than SQLite does.
on_its_databases = pytest.mark.django_db(transaction=True) if "FUZZ_EXAMPLES" in os.environ else pytest.mark.postgresql
# What `{id}` stands for, by the word before it.
IDS = {
    "agents": "agent_id",
    "workspaces": "workspace_id",
    "api/tasks": "task_id",
    "queue/tasks": "request_id",
    "history": "history_id",
    "libraries": "library_id",
    "rules": "rule_id",
    "servers": "server_id",
}


class Rows:
    """Real rows for one route, each made when it is first named. Made-up ids alone would get no further than 404."""

    extension, speaker_id, quality_profile_id, root_folder_path = "vtt", "1", 1, "/movies"

    def __init__(self, client, pins):
        self.client, self.pins = client, pins

    def post(self, route, format="json", **body):  # noqa: A002
        response = self.client.post(f"/api/{route}", body, format=format)
        assert response.status_code < 300, response.content
        return response.json()

    @cached_property
    def agent_id(self):
        return self.post("agents", name=uuid.uuid4().hex, command=self.pins["command"])["id"]

    @cached_property
    def workspace(self):
        return self.post("workspaces", name=uuid.uuid4().hex, path=self.pins["path"])

    @cached_property
    def task_id(self):
        return self.post("tasks", workspace_id=self.workspace_id, title="Task")["id"]

    @cached_property
    def session(self):
        return self.post(f"tasks/{self.task_id}/sessions", agent_id=self.agent_id)

    @cached_property
    def entry_id(self):
        fields = {"session_incarnation_id": self.session_incarnation_id, "content": "Prompt"}
        return self.post(f"sessions/{self.session_id}/queue", **fields)["id"]

    @cached_property
    def attachment_id(self):
        file = SimpleUploadedFile("note.txt", b"note")
        return self.post("attachments", "multipart", workspace_id=self.workspace_id, file=file)["attachment_id"]

    @cached_property
    def recording_id(self):
        key = self.post("sessions", participants=[{"discord_user_id": self.speaker_id, "display_name": "Chair"}])["id"]
        self.client.put(f"/api/sessions/{key}/tracks/1/audio", audio.encode(audio.tone(1)), content_type="audio/wav")
        return key

    @cached_property
    def upload_id(self):
        # An account may have only so many.
        Upload.objects.all().delete()
        return self.post("uploads", name="talk.wav", size=100)["id"]

    @cached_property
    def server_id(self):
        fields = {"kind": "radarr", "url": self.pins["url"], "api_key": self.pins["api_key"]}
        return self.post("routing/servers", name=uuid.uuid4().hex, **fields)["id"]

    @cached_property
    def library_id(self):
        fields = {name: getattr(self, name) for name in ("server_id", "root_folder_path", "quality_profile_id")}
        return self.post("routing/libraries", name=uuid.uuid4().hex, media_type="movie", **fields)["id"]

    @cached_property
    def rule_id(self):
        return self.post("routing/rules", name="Rule", library_id=self.library_id, genres=["Drama"])["id"]

    @cached_property
    def request_id(self):
        return self.post("queue/tasks", media_type="movie", title="Film", tmdb_id=10**6 + uuid.uuid4().time_mid)["id"]

    @cached_property
    def history_id(self):
        return self.post(f"queue/tasks/{self.request_id}/classify", library_id=self.library_id)["classificationId"]

    workspace_id = property(lambda self: self.workspace["id"])
    step_id = on_done_id = on_failure_id = property(lambda self: self.workspace["steps"][1]["id"])
    session_id = property(lambda self: self.session["id"])
    session_incarnation_id = property(lambda self: self.session["queue_incarnation_id"])


class Aim:
    """Points a generated request at real rows, and keeps it from naming any program, folder or host but the test's."""

    def __init__(self, client, folder, radarr):
        self.client, self.rows, self.random = client, {}, Random(1)
        command = [sys.executable, "-I", "-S", str(AGENT), str(folder)]
        self.pins = {"command": command, "env": {}, "setup_command": "true", "test_command": "true"}
        self.pins |= {"path": str(folder), "url": radarr.url, "api_key": radarr.api_key}

    def __call__(self, case):
        rows = self.rows.setdefault(case.operation.label, Rows(self.client, self.pins))
        for fields in (case.path_parameters, case.query, case.body):
            for name in fields if isinstance(fields, dict) else ():
                meant = self.meaning(name, case) if fields is case.path_parameters else name
                if name in self.pins and fields is case.body:
                    fields[name] = self.pins[name]
                elif hasattr(Rows, meant) and self.random.random() < 0.8:
                    fields[name] = getattr(rows, meant)

    def meaning(self, name, case):
        if name == "id":
            return next(meant for word, meant in IDS.items() if f"{word}/{{id}}" in case.path)
        if name == "session_id" and not re.search("queue|messages|permissions|current|options", case.path):
            return self.random.choice(["session_id", "recording_id", "recording_id"])
        return name


@pytest.fixture
def aim(api, admin, tmp_path):
    subprocess.run([program("git", "git"), "init", "--quiet", tmp_path / "work"], check=True)
    with FakeArr("radarr") as radarr:
        yield Aim(api(admin), tmp_path / "work", radarr)


@on_its_databases
@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
def test_no_request_is_a_server_error(admin, aim):
    headers = {"Authorization": f"Bearer {issue_token(admin)}"}
    schema = schemathesis.openapi.from_wsgi("/api/schema", WSGIHandler(), headers=headers)
    seerr = {"Authorization": aim.client.get("/api/routing/webhook").json()["secret"]}
    statuses, problems = collections.defaultdict(list), []

    def send(case):
        aim(case)
        status = case.call(headers=seerr if case.path == "/api/webhook/request" else headers).status_code
        statuses[case.operation.label].append(status)
        if status >= 500:
            problems.append(f"{case.method} {case.formatted_path} {case.query} {case.body!r}"[:500])

    quick = settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    for operation in schema.get_all_operations():
        for mode in schemathesis.GenerationMode:
            # A route that takes no input cannot be given a wrong one.
            with contextlib.suppress(Unsatisfiable, SkipTest):
                quick(given(operation.ok().as_strategy(generation_mode=mode))(lambda case: send(case)))()

    assert problems == []
    assert len(statuses) == schema.statistic.operations.total
    unreached = sorted(label for label, seen in statuses.items() if min(seen) >= 300)
    assert len(unreached) < len(statuses) / 2, unreached
    print(f"{len(statuses)} routes, {sum(map(len, statuses.values()))} requests. None succeeded on: {unreached}")


def test_the_schema_is_valid_and_generates_with_no_warning(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yml")
