"""A night's work that nobody watches: five chained tasks, two limits, a fault, a failing test and three kills."""

from collections import Counter

from kandev_queue.timers import GO_ON
from tests.support.ntfy import Ntfy
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

LIMIT = "You have hit your usage limit. Try again in 1s."
# Each needs the file of the one before, which only a merge can bring into its worktree.
WORK = {
    "One": f"[once first-limit {LIMIT}] [sh echo night > 1]",
    "Two": "[once fault The provider is overloaded.] [sh cp 1 2]",
    "Three": "[sh if test -e broken; then mv broken 3; else cp 2 broken; fi]",
    "Four": "[hold four] [sh cp 3 4]",
    "Five": f"[once second-limit {LIMIT}] [sh cp 4 5]",
}
COUNT_SENDS = "from kandev_notifications.models import Target; print(Target.objects.exclude(token='').count())"


def run_unattended_chain(project, restart):
    def kill_and_restart():
        restart()
        # A message that was on its way may be sent again, once its lease has run out.
        sends_cut_off.append(int(server.command("shell", "-v0", "-c", COUNT_SENDS)))

    sends_cut_off = []
    server, gate = project.server, project.script / "last-test"
    repository = Checkout.create(project.folder, {"README": "A project\n"})
    (server.folder / "ntfy").mkdir()
    ntfy = server.cleanup.enter_context(Ntfy(server.folder / "ntfy"))
    server.ok("POST", "/api/notification-targets", url=ntfy.url("night"))
    server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="wait")
    tests = f"test ! -e broken\nif test -e 5; then touch {gate}.began; until test -e {gate}; do sleep 0.1; done; fi"
    route = f"/api/workspaces/{project.workspace['id']}/apply-template"
    steps = server.ok("POST", route, agent_id=project.agent, test_command=tests, merge=True)["steps"]
    steps = {step["name"]: step["id"] for step in steps}
    tasks = []
    for title, work in WORK.items():
        tasks.append(project.task(title, description=work, waits_for=tasks[-1:]))
    for task in reversed(tasks):
        server.ok("POST", f"/api/tasks/{task}/move", step_id=steps["Implement"])

    first = {"session_id": server.ok("GET", f"/api/tasks/{tasks[0]}")["current_session_id"]}
    wait_for(lambda: project.status(first)["resume_at"], "the first limit")
    kill_and_restart()
    wait_for(lambda: any("[hold four]" in text for text in project.prompts()), "the fourth task", 300)
    kill_and_restart(), project.touch("four")
    wait_for(gate.with_suffix(".began").exists, "the last test", 300)
    kill_and_restart(), gate.touch()
    wait_for(lambda: "Five — Task finished" in ntfy.text("night"), "the last message", 300)

    assert repository.git("log", "--reverse", "--format=%s").split("\n")[1:] == list(WORK)
    assert (repository.folder / "5").read_text() == "night\n"
    assert {server.ok("GET", f"/api/tasks/{task}")["step_id"] for task in tasks} == {steps["Done"]}
    prompts = Counter(project.prompts())
    assert (set(prompts.values()), len(prompts), sum(text.startswith(GO_ON) for text in prompts)) == ({1}, 10, 4)
    told = ntfy.text("night")
    for news, titles in {"Task finished": set(WORK), "Usage limit": {"One", "Five"}}.items():
        counts = {title: count for title in WORK if (count := told.count(f"{title} — {news}"))}
        assert (set(counts), max(counts.values()) <= 1 + sum(sends_cut_off)) == (titles, True), told
    assert "paused" not in told
    home = server.sign_in("admin").get(server.url).text
    story = home[home.index("While you were away") :]
    assert all(words in story for words in [*WORK, "Tests passed"])
