"""Each event, from the write that causes it."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from kandev.server.takeover import take_over
from kandev_notifications import targets
from kandev_notifications.models import Notice
from kandev_recordings.models import Job
from kandev_recordings.transcription import jobs
from kandev_routing.classification import classify
from kandev_routing.intake import add_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Library, Server
from kandev_routing.servers import save_server
from kandev_schedules.models import Schedule
from kandev_schedules.schedules import save_schedule
from kandev_tasks.loop_limit import LOOP_LIMIT, count_agent_prompt
from kandev_tasks.models import Task
from kandev_workflow.steps import save_step
from tests.support.audio import flac, tone
from tests.support.fake_arr import FakeArr
from tests.support.transcriber import find_one_voice, finish_words
from tests.support.waiting import wait_for


def told():
    return list(Notice.objects.order_by("pk").values_list("event", "reason"))


def test_real_ntfy_hears_of_a_request_and_of_nothing_that_was_said(project, ntfy):
    project.server.ok("POST", "/api/notification-targets", url=ntfy.url("night"))
    session = project.session(task=project.task("Ask @everyone about 日本"))
    project.add(session, "confidential [ask]")
    [message] = wait_for(lambda: ntfy.messages("night"), "the message")
    assert message["title"] == "Ask @\u200beveryone about 日本"
    assert message["message"] == f"Needs a permission or an answer\n{project.server.url}/tasks/{session['task_id']}"
    assert "icon" not in message
    assert message["click"] == f"{project.server.url}/tasks/{session['task_id']}"


def test_stopped_loop_is_told_once(local, target):
    task = local.task()
    for _ in range(LOOP_LIMIT + 3):
        count_agent_prompt(task)
    assert told() == [("loop_stopped", Task.Attention.MESSAGE_LOOP.label)]


def test_restored_copy_repeats_no_message_and_no_schedule(local, admin, target):
    test_stopped_loop_is_told_once(local, target)
    local.busy_session("waiting")
    save_schedule(admin, local.workspace.pk, name="Nightly", cron="@daily", title="Task")
    take_over()
    assert told() == []
    assert Schedule.objects.values_list("is_active", "last_outcome").get() == (False, "restored")


def test_task_is_ready_for_review_only_when_its_work_has_run_out(local, target):
    session = local.busy_session("second")
    session.finish()
    assert told() == []
    session.run_dry()
    assert told() == [("review", "")]


def test_failed_last_turn_is_told_without_its_output_and_a_stop_is_not(local, target):
    stopped = local.busy_session("second")
    stopped.do("stop")
    stopped.finish("stopped")
    local.busy_session().finish("failed", reason="The agent said something private")
    assert told() == [("paused", "The last turn failed.")]


@pytest.mark.parametrize(("prompt", "events"), [("Fix it", []), ("", ["paused"])])
def test_failure_that_a_step_takes_is_told_only_if_nothing_runs_there(local, target, prompt, events):
    first, second = local.workspace.steps.all()[:2]
    save_step(local.workspace.pk, second.pk, prompt=prompt)
    save_step(local.workspace.pk, first.pk, on_failure_id=second.pk)
    local.busy_session().finish("failed")
    assert [event for event, _ in told()] == events


def test_transcript_is_told_without_a_spoken_word(api, member, target, hook, after):
    for name in ("Stand-up", "Retro"):
        upload = {"file": SimpleUploadedFile(f"{name}.flac", flac(tone(1)))}
        assert api(member).post("/api/sessions/import", upload, "multipart").status_code == 201
    Job.objects.update(due_at=timezone.now())
    job = jobs.claim("worker")
    finish_words(job, [(0, 1, "confidential")], 1)
    find_one_voice()
    for _ in range(jobs.MAX_ATTEMPTS):
        Job.objects.update(due_at=timezone.now())
        jobs.fail(jobs.claim("worker"), Job.Cause.UNREADABLE)
    after()
    [(_, body)] = hook.told()
    failed, _, done, link = body.splitlines()
    assert failed == "Retro — Transcription failed: The audio cannot be decoded."
    assert done == "Stand-up — Transcript ready"
    assert link == f"http://kandev.test/sessions/{job.track.session_id}"


def test_only_those_who_classify_hear_of_requests_that_still_wait_and_of_failures(
    admin, target, hook, other_hook, after
):
    targets.add_url(admin, other_hook.url)
    with FakeArr("radarr") as radarr:
        server = save_server(Server(), name="Radarr", kind="radarr", url=radarr.url, api_key=radarr.api_key)
        fields = {"server": server, "root_folder_path": radarr.roots[0], "quality_profile_id": 4}
        library = save_library(Library(), name="Films", media_type="movie", **fields)
        add_request(media_type="movie", title="Waiting")
        classify(add_request(media_type="movie", title="Routed", tmdb_id=603).pk, library.pk, admin)
        classify(add_request(media_type="movie", title="Unknown").pk, library.pk, admin)
    after()
    [(_, body)] = other_hook.told()
    lines = body.splitlines()[::2]
    assert [line.partition(":")[0] for line in lines] == [
        "Unknown — Routing failed",
        "Waiting — Request waits for a library",
    ]
    assert hook.calls == []
