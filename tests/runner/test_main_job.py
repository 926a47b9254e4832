import pytest

from tests.support.client import Socket

pytestmark = pytest.mark.both_databases


def test_shell_prompts_run_in_order_with_nobody_watching(project):
    session, socket = project.session("shell"), Socket(project.server)
    for word in ("one", "two", "three"):
        socket.add(session, f"echo {word} >> log.txt; cat log.txt")
    socket.connection.close()

    assert project.until(session)["count"] == 0
    assert (project.folder / "log.txt").read_text() == "one\ntwo\nthree\n"
    assert project.said(session) == ["one\n", "one\ntwo\n", "one\ntwo\nthree\n"]


def test_each_session_gets_its_own_prompts_in_order(project):
    sessions = [project.session() for _ in range(3)]
    for number in range(5):
        for index, session in enumerate(sessions):
            project.add(session, f"{index}.{number}")
    for session in sessions:
        project.until(session)

    by_conversation = {}
    for line in project.log("prompt"):
        by_conversation.setdefault(line["session"], []).append(line["text"])
    assert sorted(by_conversation.values()) == [[f"{index}.{number}" for number in range(5)] for index in range(3)]
