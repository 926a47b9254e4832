"""A limit on the size of the server's own files makes its writes fail as they do on a full disk."""

import contextlib

import psutil
import pytest

from tests.support.machine import missing
from tests.support.waiting import wait_for

pytestmark = pytest.mark.one_database


@contextlib.contextmanager
def no_file_past(size, process):
    if not hasattr(process, "rlimit"):
        missing("Linux, which can limit a running process")
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, before)


def test_nothing_accepted_is_lost_and_work_resumes_by_itself(project):
    server, session, first = project.server, project.session(), "[hold gate][say  and more]"
    project.add(session, first, "two")
    wait_for(project.prompts, "the first prompt")
    form = {"files": {"file": ("big.bin", bytes(2**21))}, "data": {"workspace_id": project.workspace["id"]}}

    with no_file_past((server.home / "kandev.sqlite3-wal").stat().st_size, server.process):
        refused = server.http("POST", f"/api/sessions/{session['session_id']}/queue", json=session | {"content": "no"})
        assert (refused.status_code, refused.json()["code"]) == (500, "INTERNAL_ERROR")
        assert server.http("POST", "/api/attachments", **form).json()["code"] == "NO_SPACE"
        project.touch()
        wait_for(lambda: project.log("end_turn") and "Will retry" in server.log.read_text(), "a failed write")

    project.add(session, "three")
    assert project.until(session)["paused_reason"] is None
    assert project.prompts() == [first, "two", "three"]
    assert project.said(session)[0] == f"Echo: {first} and more"
