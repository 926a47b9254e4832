"""The merge line on a real server, with agents and tests that run."""

from tests.support.review_backlog import ReviewBacklog


def test_tasks_that_break_together_or_conflict_go_back_and_main_is_never_red(project):
    morning = ReviewBacklog(project, count=4, breaking=1, conflicting=1)
    assert (set(morning.at_rest().values()), morning.test_runs()) == ({"ready"}, 4)
    morning.approve(*morning.tasks)
    sent_back = morning.breaking + morning.conflicting
    assert morning.at_rest() == {task: "ready" if task in sent_back else "done" for task in morning.tasks}
    # The first needs no test, and the conflict gets none. The agent's two fixes are tested.
    assert morning.test_runs() == 4 + 2 + 2

    refusal = project.server.http("POST", f"/api/tasks/{morning.clean[0]}/approve")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "cannot_merge")
    morning.approve(*sent_back)
    assert set(morning.at_rest().values()) == {"done"}
    assert (morning.red_commits(), morning.base.read("log_0.txt")) == ([], "Begin\nSale\nRefund\n")
