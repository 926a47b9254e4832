"""What happens during a turn, on a real server with the scripted agent."""

import base64
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tests.support.client import Socket
from tests.support.project import Project, identity_of
from tests.support.waiting import wait_for


def test_updates_reach_the_transcript_in_order_whatever_else_the_agent_prints(project):
    session = project.session()
    project.add(session, "[count 2000] [garbage] [work]")
    project.until(session)

    prompt, answer, thought, plan, tool, usage, last = messages = project.messages(session)
    assert [message["kind"] for message in messages[2:]] == ["thought", "plan", "tool", "usage", "answer"]
    assert answer["text"] == f"Echo: {prompt['text']} {' '.join(map(str, range(2000)))} nul\ufffd lone\ufffd end"
    assert (tool["status"], tool["details"]["diffs"][0]["new_text"]) == ("completed", "print('hello')\n")
    assert (plan["details"]["entries"][0]["content"], usage["details"]["used"]) == ("Edit it", 1200)

    blocks = project.server.ok("GET", f"/api/sessions/{session['session_id']}/transcript")["blocks"]
    assert (blocks[0]["text"], blocks[0]["status"]) == (prompt["text"], "completed")
    assert blocks[-1]["text"].endswith(last["text"])
    assert thought["text"] not in str(blocks)
    assert "Traceback" not in project.server.log.read_text()


def test_a_flood_is_cut_with_a_notice_and_keeps_its_end(project):
    session = project.session()
    project.add(session, "[flood 30]", "next")
    project.until(session)
    cut, end, following = project.said(session)
    assert (len(cut) <= 2_000_000, end.endswith("the end"), following) == (True, True, "Echo: next")
    assert "2,000,000 characters" in project.said(session, "notice")[0]


def test_the_agent_gets_the_text_files_model_and_mode_and_no_setting_of_ours(project):
    def stage(name, content):
        form = {"files": {"file": (name, content)}, "data": {"workspace_id": project.workspace["id"]}}
        return {"attachment_id": project.server.http("POST", "/api/attachments", **form).json()["attachment_id"]}

    session, text = project.session(), " As\r\ntyped "
    files = [stage("shot.png", b"\x89PNG"), stage("../é notes.txt", b"notes")]
    project.add(session, text, attachments=files, context_files=["src/a.py"], model="deep", plan_mode=True)
    project.add(session, "plain")
    project.add(session, "unknown", model="retired")
    project.until(session)

    first, *others = project.log("prompt")
    image, notes, context = first["files"]
    assert (first["text"], first["model"], first["mode"]) == (text, "deep", "plan")
    assert (base64.b64decode(image["data"]), image["mimeType"]) == (b"\x89PNG", "image/png")
    assert (notes["name"], Path(url2pathname(urlsplit(notes["uri"]).path)).read_bytes()) == ("é notes.txt", b"notes")
    assert context["uri"] == (project.folder / "src/a.py").as_uri()
    assert [(line["model"], line["mode"]) for line in others] == [("fast", "default")] * 2
    assert "retired" in project.said(session, "notice")[0]
    [start] = project.log("session/new")
    assert (start["cwd"], [name for name in start["env"] if name.startswith("KANDEV_")]) == (str(project.folder), [])


class TestPermissions:
    def test_the_first_answer_wins_and_queued_text_is_none(self, project):
        session = project.session()
        project.add(session, "[ask]", "yes")
        project.until(session, "needs_permission")
        [request] = project.messages(session, "permission")
        route = f"/api/sessions/{session['session_id']}/permissions/{request['id']}"

        def answer(user, option):
            return project.server.http("POST", route, user, json=session | {"option_id": option}).status_code

        assert (answer("stranger", "yes"), answer("member", "maybe")) == (404, 400)
        assert (project.log("permission"), project.waiting(session)) == ([], ["yes"])
        with ThreadPoolExecutor() as pool:
            codes = list(pool.map(answer, ["admin", "member"], ["yes", "no"]))
        project.until(session)
        assert sorted(codes) == [200, 409]
        assert [line["answer"] for line in project.log("permission")] == ["yes" if codes[0] == 200 else "no"]

    def test_a_request_that_the_agent_withdraws_calls_for_nobody(self, project):
        session = project.session()
        project.add(session, "[ask enough] [hold gate]")
        project.until(session, "needs_permission")
        project.touch("enough")
        project.until(session, "running")
        assert project.messages(session, "permission")[0]["status"] == "cancelled"

    def test_a_request_between_turns_is_refused_and_noted(self, project):
        session = project.session()
        project.add(session, "[linger later]")
        project.until(session)
        project.touch("later")
        [notice] = wait_for(lambda: project.messages(session, "notice"), "the notice")
        assert notice["text"] == "Not allowed, since the turn was over: Run make clean"
        assert wait_for(lambda: project.log("permission"), "the refusal")[0]["answer"] == "cancelled"

    def test_stop_cancels_a_request(self, project):
        session = project.session()
        project.add(session, "[ask]")
        project.until(session, "needs_permission")
        Socket(project.server).ask("agent.cancel", **session)
        project.until(session)
        assert (
            project.log("permission")[0]["answer"]
            == project.messages(session, "permission")[0]["status"]
            == "cancelled"
        )

    def test_a_profile_may_approve_everything_and_each_approval_is_noted(self, project):
        session = project.session(project.add_agent("Unattended", approve_all=True))
        project.add(session, "[ask] [ask]")
        project.until(session)
        assert [line["answer"] for line in project.log("permission")] == ["yes", "yes"]
        assert project.said(session, "notice") == ["Approved automatically: Run make clean"] * 2


def test_send_now_cancels_the_turn_and_keeps_the_agent(project):
    session, socket = project.busy_session("A", "B", "C"), Socket(project.server)
    socket.queue("send_now", session, scope="entry", entry_id=project.status(session)["entries"][1]["id"])
    project.until(session)
    assert project.prompts()[1:] == ["B", "A", "C"]
    assert (len(project.log("cancelled")), len(project.log("session/new")), project.log("session/load")) == (1, 1, [])


def test_stop_archive_and_delete_leave_no_process_even_of_an_agent_that_ignores_them(project):
    server, (stopped, archived, deleted, idle) = project.server, [project.session() for _ in range(4)]
    for session in (stopped, archived, deleted):
        project.add(session, "[spawn] [deaf]")
    project.add(idle, "[spawn]")
    wait_for(lambda: len(project.processes()) == 8, "four agents and their tools")
    project.until(idle)

    Socket(server).ask("agent.cancel", **stopped)
    server.ok("DELETE", f"/api/tasks/{deleted['task_id']}")
    for session in (archived, idle):
        server.ok("POST", f"/api/tasks/{session['task_id']}/archive")
    wait_for(lambda: not project.processes(), "every process to end")
    for session in (stopped, archived):
        project.until(session)
        assert project.messages(session, "prompt")[0]["status"] == "stopped"


def test_past_the_limit_a_session_says_why_it_waits_and_an_idle_agent_makes_room(install):
    install.env["KANDEV_MAX_AGENTS"] = "1"
    project = Project(install.start())
    project.busy_session()
    waiting = project.session()
    project.add(waiting, "A")
    assert project.until(waiting, "waiting_for_room")["starting"][0]["content"] == "A"
    project.touch()
    project.until(waiting)
    assert (project.said(waiting), len(project.processes())) == (["Echo: A"], 1)


def test_a_key_from_the_servers_environment_is_hidden_in_an_agents_last_words(install):
    install.env["SOME_API_KEY"] = "not-for-members"
    project = Project(install.start())
    # A sandbox would not get the key at all.
    project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=False)
    session = project.session()
    project.add(session, "[sh echo bad key $SOME_API_KEY] [exit]")
    project.until(session)
    assert "bad key •••" in project.said(session, "notice")[0]


def test_with_room_for_no_agent_a_prompt_waits_and_can_be_held(install):
    install.env["KANDEV_MAX_AGENTS"] = "0"
    project = Project(install.start())
    session = project.session()
    project.add(session, "A")
    project.until(session, "waiting_for_room")
    Socket(project.server).ask("agent.cancel", **session)
    assert (project.waiting(session), project.status(session)["auto_run"], project.log()) == (["A"], False, [])


def test_a_prompt_that_is_overtaken_while_its_agent_starts_is_not_sent_out_of_turn(project):
    project.touch("hold-start")
    session = project.session()
    project.add(session, "A", "B")
    wait_for(lambda: project.log("session/new"), "the agent to start")
    Socket(project.server).queue(
        "send_now", session, scope="entry", entry_id=project.status(session)["entries"][0]["id"]
    )
    project.untouch("hold-start")
    project.until(session)
    assert project.prompts() == project.said(session, "prompt") == ["B", "A"]


def test_after_a_hand_over_the_new_agent_is_briefed_once_and_gets_the_unfinished_prompt(project, server):
    session = project.session(task=project.task("Add up", description="Sum two numbers."))
    project.add(session, "[hold gate]", "B")
    wait_for(project.prompts, "the first prompt")
    server.crash(), server.start(), project.touch()
    project.until(session)
    heir = project.add_agent("Heir")
    heir = identity_of(server.ok("POST", f"/api/tasks/{session['task_id']}/hand-over", agent_id=heir))
    project.until(heir)

    _failed, briefed, plain = project.prompts()
    assert "Sum two numbers." in briefed
    assert (briefed.endswith("What to do now:\n\n[hold gate]"), plain) == (True, "B")
