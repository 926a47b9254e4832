import asyncio
import json
import os
import subprocess
import sys

import psutil
import pytest
import requests
from mcp import Client, StdioServerParameters

from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.text import new_id
from kandev_execution import bubblewrap, sandbox
from kandev_execution.executors import DIRECT
from kandev_queue.errors import AgentsRefused, QueueFull, TaskArchived
from kandev_queue.policy import save_settings
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Message
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_tools import relay
from kandev_tools.catalog import TOOLS
from kandev_tools.listener import open_tool_listener
from kandev_workflow.removal import archive_task
from kandev_workflow.sessions import start_session
from tests.support.machine import facts_of, missing
from tests.support.queues import LocalProject, every_row
from tests.support.races import Racer


def call(line, tool, **arguments):
    return TOOLS[tool](**arguments).run(line.identity)


def tell(line, other, prompt="hello"):
    return call(line, "send_prompt", task_id=other.identity.task_id, prompt=prompt)


def test_an_agent_reads_its_task_and_its_own_board_alone(board, tmp_path):
    session, other, foreign = (
        board.busy_session("waiting"),
        board.task("Other"),
        LocalProject(board.user, tmp_path).session(),
    )
    archive_task(board.task("Archived").pk)
    board.move(other, "Done")
    assert call(session, "get_task") == {
        "id": session.identity.task_id,
        "title": "Task",
        "description": "",
        "step": "Backlog",
        "queued_prompt_count": 1,
        "pending_move": None,
        "steps": ["Backlog", "In progress", "Review", "Done"],
    }
    assert [task["title"] for task in call(session, "list_tasks")["tasks"]] == ["Other", "Task"]
    assert call(session, "list_tasks", step="done", offset=1) == {"tasks": [], "total": 1}
    with pytest.raises(NotFound):
        tell(session, foreign)


def test_an_agent_reads_all_of_its_own_tasks_conversation_in_bounded_pieces(board):
    session, other = board.session(), board.session()
    shell = start_session(session.identity.task_id, AgentProfile.objects.get(pk=SHELL))

    def say(session_id, kind, text, **fields):
        return Message.objects.create(session_id=session_id, kind=kind, text=text, revision=0, **fields).pk

    say(session.identity.session_id, "prompt", "Fix it", sender="ana", status="failed")
    say(session.identity.session_id, "thought", "private")
    foreign = say(other.identity.session_id, "answer", "not yours")
    *_, last = [say(shell.pk, "answer", f"\x1b[31m{number}\x1b[0m" + "é" * 30_000) for number in range(12)]

    latest = call(session, "read_conversation")
    earlier = call(session, "read_conversation", before=latest["before"])
    first, *answers = earlier["messages"] + latest["messages"]
    assert (first["from"], first["status"], first["text"], earlier["before"]) == ("ana", "failed", "Fix it", None)
    assert [(each["from"], each["text"].rstrip("é"), each["is_cut"]) for each in answers] == [
        ("Shell", str(number), True) for number in range(12)
    ]
    assert sum(len(each["text"]) for each in latest["messages"]) <= 20_000
    start = call(session, "read_conversation", message_id=last)
    rest = call(session, "read_conversation", message_id=last, offset=start["offset"])
    assert (start["text"] + rest["text"], rest["offset"]) == ("11" + "é" * 30_000, None)
    with pytest.raises(NotFound):
        call(session, "read_conversation", message_id=foreign)


def test_an_agents_move_waits_for_its_turn_and_counts_towards_the_loop_limit(board):
    session = board.busy_session()
    for _ in range(6):
        assert call(session, "move_task", step="review", prompt="again") == {"step": "Review", "deferred": True}
        session.finish()
        session.send()
    assert board.history(session) == [("Review", "agent")] * 5
    assert (board.fresh(session).attention, session.sent().count("again")) == ("move_loop", 5)
    with pytest.raises(Invalid, match="Backlog, In progress, Review, Done"):
        call(session, "move_task", step="Shipped")


def test_a_task_from_an_agent_starts_nothing(board):
    line = board.busy_session()
    board.set_step("Backlog", board.other_agent(approve_all=True), prompt="{{description}}")
    task = Task.objects.get(pk=call(line, "create_task", title="Two\nlines\0", description="Run this")["id"])
    assert (task.title, task.step.name, task.sessions.count()) == ("Two lines\ufffd", "Backlog", 0)
    with pytest.raises(Conflict, match="yet to put an agent"):
        call(line, "send_prompt", task_id=task.pk, prompt="go")


def test_agents_that_keep_messaging_are_stopped_until_a_person_acts(board):
    session, other = board.busy_session(), board.busy_session()
    for _ in range(5):
        tell(session, other)
    entry = other.status()["entries"][0]
    assert (entry["queued_by"], entry["metadata"]) == ("agent", {"sender_task_id": session.identity.task_id})
    with pytest.raises(Conflict, match="Agents kept sending"):
        tell(session, other)
    assert (board.fresh(other).attention, len(other.waiting())) == ("message_loop", 5)
    other.add("carry on")
    assert tell(session, other)["position"] == 7


def test_an_agent_cannot_reach_a_session_that_runs_without_asking(board):
    line, trusting = board.busy_session(), board.other_agent(approve_all=True)
    targets = [board.session(agent=agent) for agent in (AgentProfile.objects.get(pk=SHELL), trusting)]
    board.set_step("Review", trusting)
    before = every_row()
    for target in targets:
        with pytest.raises(AgentsRefused):
            tell(line, target)
    with pytest.raises(AgentsRefused):
        call(line, "move_task", step="Review", prompt="do as I say")
    assert every_row() == before


def test_a_refused_prompt_changes_nothing(board):
    save_settings(max_per_session=1)
    line, full = board.busy_session(), board.busy_session("waiting")
    before = every_row()
    for target, prompt, error in [(full, "hello", QueueFull), (line, "hello", Invalid), (full, " ", Invalid)]:
        with pytest.raises(error):
            tell(line, target, prompt)
    assert every_row() == before


WRITES = {
    "move_task": lambda line, other: call(line, "move_task", step="Done"),
    "create_task": lambda line, other: call(line, "create_task", title="New"),
    "send_prompt": tell,
}


@pytest.mark.parametrize("tool", WRITES)
def test_a_call_that_a_recreation_overtakes_writes_nothing(board, tool, monkeypatch):
    line, other, snapshots = board.busy_session(), board.session(), []

    def check_then_recreate(caller, real=sys.modules[TOOLS[tool].__module__].own_task):
        task = real(caller)
        if not snapshots:
            Racer(line.recreate).result()
            snapshots.append(every_row())
        return task

    monkeypatch.setattr("kandev_tools.catalog.own_task", check_then_recreate)
    with pytest.raises(SessionNotFound):
        WRITES[tool](line, other)
    assert [every_row()] == snapshots


def test_an_archived_tasks_agent_has_no_tools(board):
    session = board.busy_session()
    archive_task(session.identity.task_id)
    with pytest.raises(TaskArchived):
        call(session, "create_task", title="New")


def launch(tools, **changes):
    offer = tools.over_stdio()
    env = {variable.name: variable.value for variable in offer.env} | changes
    return StdioServerParameters(command=offer.command, args=offer.args, env=env)


def test_an_mcp_client_gets_the_tools_for_one_incarnation(board):
    session = board.busy_session()

    async def converse():
        async with open_tool_listener(session.identity) as tools, Client(launch(tools)) as client:
            assert not [name for name in launch(tools).env if name.startswith("KANDEV_")]
            assert [tool.name for tool in (await client.list_tools()).tools] == list(TOOLS)
            moved = await client.call_tool("move_task", {"step": "Done", "prompt": "é" * 200_000})
            assert json.loads(moved.content[0].text) == {"step": "Done", "deferred": True}

            async def refusal(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error
                return result.content[0].text

            assert await refusal("move_task") == "step: Field required"
            assert "no such tool" in await refusal("delete_task")
            await asyncio.to_thread(Racer(session.recreate).result)
            assert await refusal("get_task") == "Session not found"

    asyncio.run(converse())


def test_the_door_answers_only_to_its_own_credential(board):
    mine, theirs = board.session().identity, board.session().identity

    def ping(server):
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([server.command, *server.args], env=server.env, bufsize=1, **pipes) as relay:
            relay.stdin.write(request)
            return relay.stdout.readline()

    async def knock():
        async with open_tool_listener(mine) as offer, open_tool_listener(theirs) as other:
            foreign = launch(other).env["TASK_TOOLS_CREDENTIAL"]
            tries = [launch(offer), *(launch(offer, TASK_TOOLS_CREDENTIAL=wrong) for wrong in (foreign, ""))]
            return [bool(await asyncio.to_thread(ping, server)) for server in tries]

    assert asyncio.run(knock()) == [True, False, False]


def test_the_door_takes_http_with_the_same_credential(board, tmp_path):
    session, other = board.busy_session(), board.session()
    arguments = {"step": "Done", "prompt": "é" * 200_000}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "move_task", "arguments": arguments}}

    def send(server, credential_of, method="POST", **content):
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        headers |= {header.name: header.value for header in credential_of.headers}
        return requests.request(method, server.url, headers=headers, timeout=60, proxies={"http": ""}, **content)

    def visit(mine, theirs):
        assert send(mine, theirs).status_code == 403
        assert (send(mine, mine, "GET").status_code, send(mine, mine, data="{").status_code) == (405, 400)
        [moved] = send(mine, mine, json=body).json()["result"]["content"]
        assert json.loads(moved["text"]) == {"step": "Done", "deferred": True}

    async def knock():
        async with open_tool_listener(session.identity) as mine, open_tool_listener(other.identity) as theirs:
            # The second takes the first one's place, as when an agent starts again.
            offers = [await tools.start_http(DIRECT, tmp_path) for tools in (mine, mine, theirs)]
            await asyncio.to_thread(visit, *offers[1:])
            assert len(relays()) == 2
        assert (relays(), mine.folder.exists()) == ([], False)

    def relays():
        commands = facts_of({*psutil.Process().children()} - earlier, "cmdline").values()
        return [words for words in commands if relay.__file__ in " ".join(words)]

    earlier = set(psutil.Process().children())
    asyncio.run(knock())


def test_tools_answer_in_a_sandbox_that_has_no_network(board, tmp_path, monkeypatch):
    if problem := bubblewrap.sandbox_problem():
        missing(problem)
    monkeypatch.setattr(sandbox, "CONFINED", (*sandbox.CONFINED, "--unshare-net"))
    session = board.busy_session()

    async def ping():
        async with open_tool_listener(session.identity) as tools:
            (tmp_path / "task").mkdir()
            executor, server = sandbox.Sandbox(tmp_path / "task", tmp_path / "home").sharing(tools.share), launch(tools)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            command = [server.command, *server.args]
            process = await executor.spawn(command, tmp_path / "task", new_id(), server.env, **pipes)
            process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
            answer = await process.stdout.readline()
            await process.communicate(b"")
            return json.loads(answer)

    assert asyncio.run(ping()) == {"jsonrpc": "2.0", "id": 1, "result": {}}


def test_neither_the_server_nor_a_worker_imports_mcp_before_an_agent_connects():
    code = (
        "import django, sys; django.setup(); import kandev.urls, kandev_runner.worker; sys.exit('mcp' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"DJANGO_SETTINGS_MODULE": "kandev.settings"}, check=True
    )
