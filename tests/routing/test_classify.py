import uuid

import pytest
from django.db import OperationalError, connection, connections, transaction

from kandev_routing.classification import classify
from kandev_routing.errors import InvalidState
from kandev_routing.intake import cancel_request
from kandev_routing.libraries import delete_library, save_library
from kandev_routing.models import Classification, MediaRequest
from kandev_routing.sender import claim_work, send_claimed
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases


@pytest.mark.parametrize("prefix", ["/api", ""])
def test_saved_and_routed_are_reported_apart(rest, matrix, movies, operator, prefix):
    response = rest.post(f"{prefix}/queue/tasks/{matrix.pk}/classify", {"library_id": movies.pk})
    past = Classification.objects.get()
    assert response.json() == {
        "success": True,
        "classificationId": past.pk,
        "libraryId": movies.pk,
        "libraryName": "Movies",
        "message": "The Matrix (1999): saved and routed to Movies.",
        "state": "routed",
        "routing": {
            "attempted": True,
            "routed": True,
            "arrType": "radarr",
            "reason": "routed",
            "error": None,
            "recorded": True,
        },
    }
    assert (past.operator, past.method, past.request.status) == (operator, "manual_classification", "completed")


def test_refusals_come_in_order_and_change_nothing(rest, matrix, movies, shows, library_on, radarr, sonarr, operator):
    cancelled = cancel_request(MediaRequest.objects.create(media_type="movie", title="Gone").pk, operator)
    off = save_library(library_on(radarr), is_active=False)
    cases = [
        *((2**70, body, 400, "invalid_library_id") for body in ({}, [], {"library_id": "x"}, {"library_id": True})),
        *((2**70, {"library_id": bad}, 400, "invalid_library_id") for bad in (0, -1, 1.5, None, [1])),
        (2**70, {"library_id": 2**70}, 404, "task_not_found"),
        (cancelled.pk, {"library_id": 2**70}, 409, "invalid_state"),
        (matrix.pk, {"library_id": 2**70}, 404, "library_not_found"),
        (matrix.pk, {"library_id": off.pk}, 404, "library_not_found"),
        (matrix.pk, {"library_id": shows.pk}, 400, "invalid_media_type"),
    ]
    for task, body, status, code in cases:
        response = rest.post(f"/api/queue/tasks/{task}/classify", body)
        assert (response.status_code, response.json()["code"]) == (status, code), body
        assert response.json().get("currentStatus") == ("cancelled" if status == 409 else None)
    assert MediaRequest.objects.get(pk=matrix.pk).status == "pending"
    assert not Classification.objects.exists()
    assert radarr.calls == sonarr.calls == []


def test_a_repeat_after_a_failure_sends_nothing(post_classify, matrix, movies, radarr):
    radarr.starting = True
    assert post_classify(matrix, movies).json()["message"].endswith("saved to Movies, but routing failed.")
    radarr.starting = False
    repeat = post_classify(matrix, movies)
    assert (repeat.status_code, repeat.json()["currentStatus"]) == (409, "completed")
    assert len(radarr.calls) == 1


@pytest.mark.parametrize("rival", ["classify", "cancel"])
def test_a_rival_waits_for_the_first_choice_and_is_refused(matrix, movies, operator, radarr, rival):
    def choose():
        return classify(matrix.pk, movies.pk, operator)

    first = Racer(choose, pause_at="INSERT INTO .kandev_routing_classification")
    second = Racer(choose if rival == "classify" else lambda: cancel_request(matrix.pk, operator))
    blocked = second.blocks()
    assert first.result().routed
    with pytest.raises(InvalidState):
        second.result()
    assert blocked
    assert len(radarr.posts) == 1


def test_no_lock_or_connection_is_held_while_the_server_hangs(matrix, movies, operator, radarr):
    gate, used = radarr.hold("POST", "movie"), []

    def choose():
        used.append(connections["default"])
        return classify(matrix.pk, movies.pk, operator)

    racer = Racer(choose)
    gate.wait_for()
    # SQLite has no pool to give it back to.
    assert used[0].connection is None if connection.vendor == "postgresql" else not used[0].connection.in_transaction
    with transaction.atomic():
        nowait = connection.features.has_select_for_update_nowait
        assert MediaRequest.objects.select_for_update(nowait=nowait).get().status == "completed"
        assert Classification.objects.select_for_update(nowait=nowait).get().routing == "manual_routing_pending"
    gate.open()
    assert racer.result().routed


def test_a_failed_commit_makes_no_call(matrix, movies, operator, radarr):
    # Foreign keys are checked at the commit, so it is the commit itself that fails.
    operator.pk += 1000
    with pytest.raises(Exception, match=r"(?i)foreign key"):
        classify(matrix.pk, movies.pk, operator)
    assert radarr.calls == []
    assert MediaRequest.objects.get().status == "pending"
    assert not Classification.objects.exists()


def test_an_uncertain_commit_makes_no_call(matrix, movies, operator, radarr, monkeypatch):
    commit = connection.commit

    def commit_and_lose_the_answer():
        commit()
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr(connection, "commit", commit_and_lose_the_answer)
        with pytest.raises(OperationalError):
            classify(matrix.pk, movies.pk, operator)
    assert radarr.calls == []
    assert Classification.objects.get().routing == "manual_routing_pending"


def test_classify_refuses_to_run_inside_a_callers_transaction(matrix, movies, operator, radarr):
    with pytest.raises(RuntimeError, match="durable"), transaction.atomic():
        classify(matrix.pk, movies.pk, operator)
    assert radarr.calls == []


@pytest.mark.parametrize("change", ["token", "library", "routing", "library deleted"])
def test_a_late_outcome_leaves_a_changed_decision_alone(post_classify, matrix, movies, library_on, radarr, change):
    newer = {"token": uuid.uuid4(), "library": library_on(radarr), "routing": "wrong_folder"}
    gate = radarr.hold("POST", "movie")
    racer = Racer(lambda: post_classify(matrix, movies))
    gate.wait_for()
    if change in newer:
        Classification.objects.update(**{change: newer[change]})
    else:
        delete_library(movies)
    changed = Classification.objects.values().get()
    gate.open()
    answer = racer.result().json()
    assert answer["success"]
    assert answer["message"].endswith("routing is unconfirmed.")
    expected = {"attempted": True, "routed": False, "recorded": False, "reason": "unexpected_error"}
    assert expected.items() <= answer["routing"].items()
    assert Classification.objects.values().get() == changed


def test_an_outcome_that_cannot_be_written_is_unconfirmed(post_classify, matrix, movies, radarr):
    def fail_the_outcome(execute, sql, *rest):
        if sql.startswith('UPDATE "kandev_routing_classification"'):
            raise OperationalError
        return execute(sql, *rest)

    with connection.execute_wrapper(fail_the_outcome):
        routing = post_classify(matrix, movies).json()["routing"]
    assert (routing["routed"], routing["recorded"], routing["reason"]) == (False, False, "unexpected_error")
    assert Classification.objects.get().routing == "manual_routing_pending"
    assert len(radarr.posts) == 1


def test_a_choice_that_does_not_wait_is_begun_by_one_runner(post_classify, matrix, movies, radarr):
    response = post_classify(matrix, movies, wait=False)
    assert (response.status_code, response.json()["state"], radarr.calls) == (202, "unconfirmed", [])
    slow = Racer(lambda: claim_work([]), pause_at="^UPDATE")
    send_claimed(claim_work([]))
    assert slow.result() is None
    assert (Classification.objects.get().routing, len(radarr.posts)) == ("routed", 1)


@pytest.mark.parametrize(
    ("change", "reason", "root"),
    [
        ({"root_folder_path": "/kids"}, "routed", "/kids"),
        ({"is_active": False}, "config_missing_or_inactive", "/movies"),
        (None, "config_missing_or_inactive", "/movies"),
    ],
)
def test_a_waiting_choice_follows_its_library(post_classify, matrix, movies, radarr, change, reason, root):
    post_classify(matrix, movies, wait=False)
    save_library(movies, **change) if change else delete_library(movies)
    send_claimed(claim_work([]))
    assert Classification.objects.values_list("routing", "root_folder_path").get() == (reason, root)
    assert len(radarr.posts) == (reason == "routed")


def test_a_callers_routing_fields_are_overridden_and_the_source_is_untouched(rest, post_classify, movies, radarr):
    forged = {"routing": "routed", "attempt_token": "mine", "recorded_at": "2001-01-01T00:00:00+00:00"}
    earlier = {"note": "kept", "outcome_link": "/old", "outcome_path": ["old"], "manual_routing_attempt_id": "mine"}
    sent = {"media_type": "movie", "title": "The Matrix", "tmdb_id": 603, "status": "completed", "metadata": earlier}
    request = MediaRequest.objects.get(pk=rest.post("/api/queue/tasks", sent | forged).json()["id"])
    radarr.profiles.clear()
    gate = radarr.hold("POST", "movie")
    racer = Racer(lambda: post_classify(request, movies, **forged))
    gate.wait_for()
    before = Classification.objects.get()
    gate.open()
    assert racer.result().json()["routing"]["reason"] == "arr_add_failed"

    after = Classification.objects.get()
    assert (before.routing, after.routing) == ("manual_routing_pending", "arr_add_failed")
    assert request.created_at < before.recorded_at == after.recorded_at
    assert after.metadata == before.metadata
    assert after.metadata["metadata"] == {"note": "kept"}
    assert not forged.keys() & after.metadata.keys()
    assert after.request.payload == sent | forged
