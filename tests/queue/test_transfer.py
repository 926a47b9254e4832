import pytest

from kandev.core.errors import Invalid
from kandev_queue.admission import admit
from kandev_queue.policy import save_settings
from kandev_queue.prompts import Prompt, Sender
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from tests.support.queues import LocalProject

pytestmark = pytest.mark.both_databases


def test_entries_go_behind_the_destinations_unfolded_and_past_its_capacity(local):
    source, destination = local.session(), local.busy_session("X")
    source.add("A"), source.add("B")
    save_settings(max_per_session=1, auto_merge_enabled=True)
    assert source.transfer(destination) == {"transferred": 2}
    assert (source.run_dry(), destination.run_dry()) == ([], ["running", "X", "A", "B"])


def test_each_side_keeps_its_own_auto_merge(local):
    source, destination = local.busy_session("A"), local.busy_session()
    source.do("auto_merge.set", enabled=True)
    before = source.status()["queue_status_generation"]
    source.transfer(destination)
    policy = ("auto_merge", "auto_merge_source", "auto_merge_revision")
    assert source.status(*policy) == (True, "session", 1)
    assert source.status()["queue_status_generation"] > before
    assert destination.status(*policy)[:2] == (False, "global")


@pytest.mark.parametrize(
    ("source", "destination", "runs"),
    [
        ("on", "on", True),
        ("off", "on", False),
        ("on", "off", False),
        ("failed", "failed", True),
        ("failed", "off", False),
    ],
)
def test_auto_run_is_both_sides_and_the_systems_own_pause_counts_as_on(local, source, destination, runs):
    def session_that(how):
        session = local.busy_session("A")
        if how == "off":
            session.do("auto_run.set", enabled=False)
        elif how == "failed":
            session.finish("failed")
        return session

    target = session_that(destination)
    session_that(source).transfer(target)
    assert target.status("auto_run", "paused_reason") == (runs, None)


def test_nothing_moves_between_shell_and_another_agent_or_to_itself(local):
    words, script = local.busy_session("A"), local.session(agent=AgentProfile.objects.get(pk=SHELL))
    for source, destination in [(words, script), (script, words), (words, words)]:
        with pytest.raises(Invalid):
            source.transfer(destination)


def test_an_agents_prompt_stays_out_of_a_session_that_approves_everything(local):
    source = local.busy_session("mine")
    admit(source.identity, Prompt(Sender.agent("other"), "theirs"))
    destination = local.session(agent=AgentProfile.objects.create(name="Yes", approve_all=True))
    source.transfer(destination)
    assert (source.waiting(), destination.starting()) == (["theirs"], ["mine"])


def test_the_caller_needs_both_sessions_as_they_are_now(local, stranger, tmp_path):
    source, stale = local.busy_session("A"), local.session()
    stale.recreate()
    for destination in (stale, LocalProject(stranger, tmp_path).session()):
        with pytest.raises(SessionNotFound):
            source.transfer(destination)
    assert source.waiting() == ["A"]
