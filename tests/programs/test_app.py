import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests

from kandev_programs import ports
from tests.support.waiting import wait_for

SERVE = f'{sys.executable} -I -S -m http.server --bind "$HOST"'


def until(server, task, state, **fields):
    def reached():
        run = server.ok("GET", f"/api/tasks/{task}/run")
        return (run | fields | {"state": state}) == run and run

    return wait_for(reached, f"the app to be {state}")


def test_each_task_runs_its_own_app_once_beside_its_queue_until_it_is_ended(workshop):
    server, session = workshop.server, workshop.session()
    task, other = session["task_id"], workshop.task()
    route = f"/api/tasks/{task}/run"
    assert server.http("POST", route).json()["code"] == "no_run_command"
    setup = f"echo once >> set-up; until test -e {workshop.script}/go; do sleep 0.05; done"
    workshop.set(setup_command=setup, run_command=f"echo $TASK_ID > id\r\nenv | grep KANDEV_ || {SERVE} $PORT")
    assert server.ok("GET", route)["state"] == "stopped"
    assert {server.http(method, route, "stranger").status_code for method in ("GET", "POST", "DELETE")} == {404}

    with ThreadPoolExecutor() as clicks:
        assert sorted(clicks.map(lambda _: server.http("POST", route).status_code, range(3))) == [200, 200, 201]
    wait_for(lambda: workshop.running("sleep"), "the set-up command")
    workshop.add(session, "Meanwhile")
    wait_for(lambda: workshop.said(session, "notice"), "the prompt to want the set-up too")
    assert server.ok("GET", route)["url"] is None
    workshop.touch("go")
    server.ok("POST", f"/api/tasks/{other}/run", "member")

    runs = {each: until(server, each, "running") for each in (task, other)}
    for each, run in runs.items():
        assert requests.get(f"http://127.0.0.1:{run['port']}/id").text == f"{each}\n"
        assert requests.get(f"http://127.0.0.1:{run['port']}/set-up").text == "once\n"
        assert (urlsplit(run["url"]).port, run["is_exposed"]) == (run["port"], False)
    names = {urlsplit(run["url"]).hostname for run in runs.values()}
    assert [name.rpartition(".")[1:] for name in names] == [(".", "localhost")] * 2
    workshop.until(session)
    assert workshop.prompts() == ["Meanwhile"]
    wait_for(lambda: '"GET /id HTTP/1.1" 200' in server.ok("GET", route)["log"], "the log")

    server.tokens["reader"] = server.command("token", "admin", "--scope", "read").splitlines()[0]
    assert [server.http(method, route, "reader").status_code for method in ("GET", "POST", "DELETE")] == [200, 403, 403]
    assert [server.http("DELETE", route).status_code for _twice in range(2)] == [204, 204]
    assert not ports.listening_address(runs[task]["port"])
    assert "Serving HTTP" in until(server, task, "stopped", url=None)["log"]

    workshop.set(members=["admin"])
    assert "no longer a member" in until(server, other, "stopped")["message"]
    assert not ports.listening_address(runs[other]["port"])

    server.ok("POST", route)
    assert until(server, task, "running")["url"] == runs[task]["url"]
    server.crash()
    wait_for(lambda: not ports.listening_address(runs[task]["port"]), "the app to end with the server")


def test_a_sandboxed_app_is_reached_says_what_went_wrong_and_is_gone_before_its_folder(workshop):
    server, task = workshop.server, workshop.task()
    route = f"/api/tasks/{task}/run"
    workshop.set(sandbox=True, setup_command="echo broken; exit 4", run_command="true")
    server.ok("POST", route)
    run = until(server, task, "failed", message="The set-up command failed with exit code 4.")
    assert run["log"].endswith("broken\n")

    workshop.set(setup_command="", run_command=f"seq 100000; printf '\\e[31mred\\e[0m\\n'; cat {server.home}/audio.key")
    server.ok("POST", route)
    log = until(server, task, "failed", exit_code=1)["log"]
    assert log.endswith(f"100000\nred\ncat: {server.home}/audio.key: No such file or directory\n")
    assert len(log) <= 2**16

    workshop.set(run_command=f"{SERVE} 0")
    server.ok("POST", route)
    [port] = wait_for(lambda: server.ok("GET", route)["other_ports"], "the app to listen elsewhere")
    with pytest.raises(requests.ConnectionError):
        requests.get(f"http://127.0.0.1:{port}/notes.txt")
    server.ok("DELETE", route)

    # It writes as it ends, after a while, as a bundler does with its cache.
    workshop.set(sandbox=False, run_command=f"trap 'sleep 1; mkdir -p $PWD/cache' TERM; {SERVE} $PORT & wait")
    server.ok("POST", route)
    until(server, task, "running")
    server.ok("DELETE", f"/api/tasks/{task}")
    wait_for(lambda: not workshop.running(), "the app to end")
    wait_for(lambda: not list(server.home.glob("worktrees/task-*")), "the folder to go, before the next sweep", 30)


def test_a_failed_set_up_leaves_nothing_and_a_waiting_task_gets_no_folder_early(workshop):
    server, first = workshop.server, workshop.task()
    workshop.set(setup_command="sleep 600 & exit 4", run_command="true")
    server.ok("POST", f"/api/tasks/{first}/run")
    until(server, first, "failed")
    assert not workshop.running("sleep")

    later = server.ok("POST", "/api/tasks", workspace_id=workshop.workspace["id"], title="Later", waits_for=[first])
    assert "waits for other tasks" in server.http("POST", f"/api/tasks/{later['id']}/run").json()["error"]
    assert not list(server.home.glob("worktrees/later-*"))


def test_a_port_that_is_taken_is_passed_over():
    first = ports.free_port("task", ())
    assert ports.free_port("task", ()) == first
    assert ports.free_port("task", [first]) != first
    with socket.create_server(("127.0.0.1", first)):
        assert ports.free_port("task", ()) != first


def test_a_server_for_several_machines_says_why_it_runs_nothing(api, admin, local):
    response = api(admin).post(f"/api/tasks/{local.task().pk}/run")
    assert (response.status_code, response.json()["code"]) == (409, "several_machines")
