"""Against a real `kandev serve` process."""

import http.client
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from kandev_routing.sender import AT_ONCE
from tests.support.fake_arr import MADE_UP_IDS, add_library, seerr_notice
from tests.support.project import Project
from tests.support.waiting import wait_for


@pytest.fixture
def library(server, radarr):
    return add_library(server, radarr)


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(20)
    yield pool
    pool.shutdown(wait=False)


def add_task(server, number=0):
    return server.ok("POST", "/api/queue/tasks", media_type="movie", title="A", tmdb_id=MADE_UP_IDS + number)["id"]


def classify(server, task, library):
    return server.http("POST", f"/api/queue/tasks/{task}/classify", json={"library_id": library})


def history(server):
    return server.ok("GET", "/api/routing/history?limit=100")["history"]


def test_twenty_simultaneous_calls_route_once(server, library, radarr, threads):
    task = add_task(server)
    statuses = Counter(threads.map(lambda _: classify(server, task, library).status_code, range(20)))
    assert statuses == {200: 1, 409: 19}
    assert [entry["routing"] for entry in history(server)] == ["routed"]
    assert len(radarr.posts) == 1


def test_twenty_hanging_calls_hold_nothing_that_others_need(server, library, radarr, threads, cluster):
    tasks = [add_task(server, number) for number in range(20)]
    gate = radarr.hold("POST", "movie")
    calls = [threads.submit(classify, server, task, library) for task in tasks]
    gate.wait_for(20)

    # The pool has twenty connections, so none of this would answer if each call kept one.
    project = Project(server)
    session = project.session()
    project.add(session, "one", "two")
    wait_for(lambda: project.prompts() == ["one", "two"], "the prompts to run")
    assert add_task(server, 20)
    assert [entry["state"] for entry in history(server)] == ["unconfirmed"] * 20
    if cluster:
        with psycopg.connect(server.env["KANDEV_DATABASE_URL"]) as database:
            database.execute("LOCK kandev_routing_mediarequest, kandev_routing_classification IN EXCLUSIVE MODE NOWAIT")
    assert not any(call.done() for call in calls)
    gate.open()
    assert all(call.result().json()["routing"]["routed"] for call in calls)


def test_a_kill_during_the_add_leaves_it_unconfirmed_until_a_check(server, library, radarr, threads):
    server.ok("POST", "/api/routing/rules", name="All", library_id=library, is_automatic=True)
    gate = radarr.hold("POST", "movie", after_effect=True)
    secret = {"Authorization": server.ok("GET", "/api/routing/webhook")["secret"]}
    assert server.http("POST", "/api/webhook/request", None, secret, json=seerr_notice()).status_code == 202
    gate.wait_for(1)
    # The loop is stuck on the first title, so this one is left to a person.
    task = add_task(server)
    threads.submit(classify, server, task, library)
    gate.wait_for(2)
    server.crash()
    gate.open()
    server.start()

    # Once the loop has routed a newer request, it has passed over the two older ones.
    add_task(server, 1)
    wait_for(lambda: history(server)[0]["routing"] == "routed", "the rule to route")
    interrupted = history(server)[1:]
    assert [entry["method"] for entry in interrupted] == ["manual_classification", "rule"]
    for entry in interrupted:
        assert entry["routing"] == "manual_routing_pending"
        assert server.ok("GET", f"/api/queue/tasks/{entry['task_id']}")["status"] == "completed"
        assert classify(server, entry["task_id"], library).status_code == 409
        assert server.ok("POST", f"/api/routing/history/{entry['id']}/check")["routed"]
    assert [call.body["tmdbId"] for call in radarr.posts] == [603, MADE_UP_IDS, MADE_UP_IDS + 1]


def test_choices_that_do_not_wait_outlast_a_kill_and_are_sent_at_most_once(server, library, radarr, sonarr):
    def choose(task, library):
        return server.http("POST", f"/api/queue/tasks/{task}/classify", json={"library_id": library, "wait": False})

    gate = radarr.hold("POST", "movie")
    assert [choose(add_task(server, number), library).status_code for number in range(5)] == [202] * 5
    gate.wait_for(AT_ONCE)
    series = server.ok("POST", "/api/queue/tasks", media_type="tv", title="A", tvdb_id=81189)["id"]
    choose(series, add_library(server, sonarr))
    wait_for(lambda: history(server)[0]["state"] == "routed", "the other server's title to pass")
    assert len(radarr.posts) == AT_ONCE
    server.crash()
    gate.open()
    server.start()
    states = ["routed"] * 3 + ["unconfirmed"] * AT_ONCE
    wait_for(lambda: [entry["state"] for entry in history(server)] == states, "the unsent to be sent")
    assert sorted(call.body["tmdbId"] - MADE_UP_IDS for call in radarr.posts) == list(range(5))


def test_a_caller_that_leaves_stops_neither_the_routing_nor_the_server(server, library, radarr):
    gate = radarr.hold("POST", "movie")
    caller = http.client.HTTPConnection("127.0.0.1", server.port)
    headers = {"Authorization": f"Bearer {server.tokens['admin']}", "Content-Type": "application/json"}
    caller.request(
        "POST", f"/api/queue/tasks/{add_task(server)}/classify", json.dumps({"library_id": library}), headers
    )
    gate.wait_for()
    caller.close()
    assert [history(server)[0]["state"] for _ in range(3)] == ["unconfirmed"] * 3
    gate.open()
    wait_for(lambda: history(server)[0]["state"] == "routed", "the outcome")
