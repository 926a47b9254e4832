from tests.support.client import Socket
from tests.support.machine import living_processes
from tests.support.waiting import wait_for


def test_scripts_as_people_write_them(project):
    (project.folder / "json.py").write_text("raise SystemExit('the task folder shadowed a module')")
    session = project.session("shell")
    for script, output, status in [
        ("echo one\r\necho two >&2\r\n", "one\ntwo\n", "completed"),
        ("echo before\nfalse\necho after", "before\n", "failed"),
        ("echo piped; false | cat; echo after", "piped\n", "failed"),
        ("cat; printf 'é\\0\\377'", "é\ufffd\ufffd", "completed"),
        ("sleep 600 & echo started", "started\n", "completed"),
        (f"# {'x' * 190_000}\npwd", f"{project.folder}\n", "completed"),
    ]:
        project.add(session, script)
        project.until(session)
        assert (project.said(session)[-1], project.messages(session, "prompt")[-1]["status"]) == (output, status)
    assert project.said(session, "notice") == ["The script failed with exit code 1."] * 2

    project.add(session, r"printf '\e[31mred\e[0m'")
    project.until(session)
    transcript = project.server.ok("GET", f"/api/sessions/{session['session_id']}/transcript")
    assert (project.said(session)[-1], transcript["blocks"][-1]["text"]) == ("\x1b[31mred\x1b[0m", "red")


def test_output_streams_and_stop_ends_the_script(project):
    session = project.session("shell")
    its_name = "$!@$(stat -Lc %i /proc/self/ns/pid)@$(cut -d ' ' -f 22 /proc/$!/stat)"
    project.add(session, f"sleep 600 & echo {its_name}; wait; touch finished")
    [name] = wait_for(lambda: project.said(session), "the first line")
    assert name.strip() in living_processes()
    Socket(project.server).ask("agent.cancel", **session)
    project.until(session)
    assert name.strip() not in living_processes()
    assert not (project.folder / "finished").exists()
