from tests.support.repositories import Checkout


def test_each_turn_of_a_queue_gets_its_own_checkpoint_and_a_failed_one_holds_nothing_up(project):
    repository = Checkout.create(project.folder, {"app.py": "one\n"})
    repository.git("config", "filter.broken.required", "true")
    session = project.busy_session("[sh echo 1 > a]", "nothing", "[sh echo 2 > a; echo 2 > b]", "[sh rm a]")
    project.touch()
    project.until(session)
    route = f"/api/tasks/{session['task_id']}/checkpoints"
    listed = project.server.ok("GET", route)["checkpoints"]
    assert [(each["turn_generation"], each["file_count"]) for each in listed] == [(2, 1), (4, 2), (5, 1)]

    project.server.ok("POST", f"{route}/{listed[1]['id']}/restore")
    project.add(session, "/command", "[sh echo '* filter=broken' > .gitattributes]", "again", "last")
    project.until(session)
    told = [prompt.startswith("[The user undid") for prompt in project.prompts()[5:]]
    assert told == [False, True, False, False]
    assert sum(notice.startswith("No checkpoint was saved") for notice in project.said(session, "notice")) == 1
