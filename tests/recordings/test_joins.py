import re

import numpy as np
import pytest
from django.test import Client

from kandev.joins import dictation
from kandev_sessions.models import Message, Segment, Session
from kandev_tasks.models import AgentProfile, Task
from tests.support.audio import clips, flac, silence, whisper_folder
from tests.support.races import Racer
from tests.support.recordings import SUBTITLES, imported
from tests.support.sessions import conversation
from tests.support.waiting import wait_for


@pytest.fixture
def shell(member):
    return conversation(member)


@pytest.fixture
def queue(maker, client, member, shell):
    page = maker.imported(SUBTITLES).removeprefix("/api")
    client.force_login(member)
    keys = re.findall(r'data-key="(.*?)"', client.get(page).text)
    AgentProfile.objects.create(id="agent", name="Agent", command=["true"])
    body = {"passages": keys[:1], "instruction": "Do it", "workspace": shell.task.workspace_id, "agent": "agent"}
    return lambda caller=maker, **changes: caller.post(f"{page}/excerpt", body | changes)


def test_a_prompt_names_the_day_only_if_it_is_known(queue, maker):
    queue()
    recording = Session.objects.get(kind="recording")
    maker.put(f"/api/sessions/{recording.pk}/date", {"started_at": "2026-12-02T01:00Z"})
    queue(time_zone="America/Los_Angeles")
    said = [task.description.splitlines()[2] for task in Task.objects.filter(title="Do it").order_by("created_at")]
    assert [line.partition(". ")[0] for line in said] == [
        "These words were spoken in “meeting”",
        "These words were spoken in “meeting” on 2026-12-01",
    ]


def test_spoken_words_never_reach_shell(queue, shell):
    for response in (queue(task=shell.task_id), queue(agent="shell")):
        assert (response.status_code, "as a script" in response.text) == (400, True)
    assert (Task.objects.count(), shell.entries.count(), Message.objects.count()) == (1, 0, 0)


def test_a_task_without_a_session_gets_one_and_a_repeat_is_queued_once(queue, shell):
    task = Task.objects.create(workspace=shell.task.workspace, step=shell.task.step, title="Backlog")
    assert [queue(task=task.pk, request_id="one").status_code for _ in range(2)] == [201, 201]
    [entry] = Session.objects.get(task=task).entries.all()
    assert (entry.content.count("budget page"), "cache the totals" in entry.content) == (1, False)


def test_a_repeat_that_overtakes_its_original_makes_one_new_task(queue):
    first = Racer(lambda: queue(request_id="one"), '^INSERT INTO "kandev_queue_entry"')
    second = Racer(lambda: queue(request_id="one"))
    assert second.blocks()
    assert first.result().json() == second.result().json()
    assert Task.objects.filter(title="Do it").count() == 1


def test_it_takes_both_the_recording_and_the_workspace(queue, other, stranger, shell):
    foreign = conversation(stranger).task
    refused = [
        queue(other, workspace=foreign.workspace_id),
        queue(workspace=foreign.workspace_id),
        queue(task=foreign.pk),
    ]
    assert [response.status_code for response in refused] == [404] * 3


def test_words_that_changed_since_they_were_selected_are_not_sent(queue):
    Segment.objects.update(text="Something else entirely, and not meant to be shared.")
    assert (queue().status_code, Task.objects.count()) == (409, 1)


def test_a_dictation_that_cannot_be_done_says_why(member, monkeypatch, tmp_path):
    browser, token = Client(enforce_csrf_checks=True), "a" * 32
    browser.force_login(member)
    browser.cookies["kandev_csrf"] = token

    def refusal(sound):
        return browser.post("/api/dictation", sound, "audio/webm", headers={"X-CSRFToken": token}).json()["error"]

    assert "no audio" in refusal(b"junk")
    assert "at most 5 minutes" in refusal(flac(silence(320)))
    monkeypatch.setenv("KANDEV_WHISPER_MODEL", str(tmp_path / "absent"))
    assert "model cannot be loaded" in refusal(flac(silence(1)))
    with dictation.AT_ONCE, dictation.AT_ONCE:
        assert "Try again" in refusal(flac(silence(1)))


def test_a_dictation_does_not_wait_behind_a_long_recording(install):
    install.env["KANDEV_WHISPER_MODEL"] = whisper_folder()
    server = install.start()
    status = f"/api{imported(server, flac(np.tile(clips()[0][0], 200)))}/status"
    wait_for(lambda: server.ok("GET", status)["tracks"][0]["running"], "the long job", 600)
    assert "young man" in server.http("POST", "/api/dictation", data=flac(clips()[1][0])).json()["text"]
    assert server.ok("GET", status)["state"] == "transcribing"
