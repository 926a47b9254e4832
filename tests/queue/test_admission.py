import pytest

from kandev.core.errors import Invalid
from kandev_queue.admission import _digest, admit
from kandev_queue.errors import AgentsRefused, QueueFull, QueueIdConflict
from kandev_queue.models import Receipt
from kandev_queue.policy import save_settings
from kandev_queue.prompts import Prompt, Sender
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from tests.support.queues import every_row

pytestmark = pytest.mark.both_databases


def test_text_is_kept_byte_for_byte_and_the_sender_comes_from_the_credentials(local, member):
    session, text = local.busy_session(), "  \ufeffé e\u0301 😀\r\n\t$(x) "
    entry = session.add(text, by=member, queued_by="workflow", metadata={"sender_task_id": "t"})
    assert (entry["content"], entry["queued_by"], entry["metadata"], entry["position"]) == (text, "member", {}, 1)
    assert session.run_dry() == ["running", text]


@pytest.mark.parametrize("content", ["", " \n\t"])
def test_blank_text_needs_an_attachment(local, content):
    session = local.busy_session()
    with pytest.raises(Invalid):
        session.add(content)
    assert session.add(content, attachments=[local.stage()])["content"] == content


def test_an_idle_session_reserves_the_entry_so_the_next_cannot_fold_into_it(local):
    save_settings(auto_merge_enabled=True)
    session = local.session()
    assert [session.add(content)["position"] for content in "ABC"] == [0, 1, 1]
    assert (session.starting(), session.waiting()) == (["A"], ["B\n\nC"])


class TestCapacity:
    def test_a_reserved_entry_counts(self, local):
        save_settings(max_per_session=2)
        session = local.session()
        session.add("A"), session.add("B")
        with pytest.raises(QueueFull) as refusal:
            session.add("C")
        assert refusal.value.details == {"queue_size": 2, "max": 2}
        session.send()
        assert session.add("C")["position"] == 2

    def test_zero_is_unlimited_and_lowering_it_prunes_nothing(self, local):
        save_settings(max_per_session=0)
        session = local.busy_session(*"ABCDEFGHIJKL")
        save_settings(max_per_session=1)
        assert session.status("count", "max") == (12, 1)

    @pytest.mark.parametrize("capacity", [2, 1])
    def test_a_full_queue_still_takes_a_fold_but_nothing_else(self, local, member, capacity):
        session = local.busy_session("A", "B")
        save_settings(max_per_session=capacity, auto_merge_enabled=True)
        assert session.add("C")["folded"]
        staged, before = local.stage(), every_row()
        for payload in ({"by": member}, {"model": "deep"}, {"attachments": [staged]}):
            with pytest.raises(QueueFull):
                session.add("D", **payload)
        assert every_row() == before
        assert session.waiting() == ["A", "B\n\nC"]


class TestAutoMerge:
    def test_the_tail_keeps_its_id_and_place_and_takes_the_later_time(self, local):
        session, first, second = local.busy_session("A"), local.stage("1.txt"), local.stage("2.txt")
        tail = session.add("B", attachments=[first], context_files=["x.py"])
        session.do("auto_merge.set", enabled=True)
        folded = session.add("C", attachments=[second], context_files=["y.py", "x.py"])

        assert (folded["id"], folded["position"], folded["content"]) == (tail["id"], 2, "B\n\nC")
        assert folded["queued_at"] > tail["queued_at"]
        assert [file["name"] for file in folded["attachments"]] == ["1.txt", "2.txt"]
        assert folded["metadata"] == {"context_files": ["x.py", "y.py"]}

    def test_shell_never_folds(self, local):
        save_settings(auto_merge_enabled=True)
        session = local.session(agent=AgentProfile.objects.get(pk=SHELL))
        for content in "ABC":
            session.add(content)
        assert session.waiting() == ["B", "C"]


class TestRepeats:
    @pytest.mark.parametrize("fate", ["waits", "folds", "runs", "is removed", "is cleared away"])
    def test_a_repeat_gets_the_first_answer_and_adds_nothing(self, local, fate):
        session = local.busy_session("A")
        session.do("auto_merge.set", enabled=fate == "folds")
        request = {"client_queue_id": "key", "attachments": [local.stage()]}
        first = session.add("B", **request)
        if fate == "runs":
            session.run_dry()
        elif fate == "is removed":
            session.do("remove", entry_id=first["id"])
        elif fate == "is cleared away":
            session.do("cancel")

        before = every_row()
        assert session.add("B", **request) == first
        assert every_row() == before

    @pytest.mark.parametrize("change", [{"content": "other"}, {"model": "deep"}, {"context_files": ["a"]}])
    def test_other_content_is_a_conflict(self, local, change):
        session = local.busy_session()
        session.add("A", client_queue_id="key")
        with pytest.raises(QueueIdConflict):
            session.do("add", **{"content": "A", "client_queue_id": "key"} | change)

    def test_a_refused_add_leaves_its_id_free(self, local):
        save_settings(max_per_session=1)
        session = local.busy_session("A")
        with pytest.raises(QueueFull):
            session.add("B", client_queue_id="key")
        session.do("cancel")
        session.add("B", client_queue_id="key")
        assert session.waiting() == ["B"]


class TestCoalescing:
    def test_it_replaces_the_senders_entry_in_place_even_when_full(self, local, member):
        session = local.busy_session()
        first = session.add("build 1", coalesce_key="ci")
        session.add("theirs", coalesce_key="ci", by=member)
        save_settings(max_per_session=2, auto_merge_enabled=True)
        assert session.add("build 2", coalesce_key="ci")["id"] == first["id"]
        assert session.waiting() == ["build 2", "theirs"]

    def test_it_leaves_a_reserved_entry_alone(self, local):
        session = local.session()
        session.add("build 1", coalesce_key="ci"), session.add("build 2", coalesce_key="ci")
        assert session.run_dry() == ["build 1", "build 2"]

    def test_it_never_overwrites_text_that_was_appended(self, local):
        session = local.busy_session()
        session.add("build 1", coalesce_key="ci")
        session.do("append", content="mine")
        session.add("build 2", coalesce_key="ci")
        assert session.waiting() == ["build 1\n\n---\n\nmine", "build 2"]


def test_append_joins_the_callers_tail_whatever_the_switches_and_otherwise_inserts(local, member):
    save_settings(max_per_session=2, merge_enabled=False)
    session = local.busy_session("A")
    assert not session.do("append", content="B", by=member)["was_append"]
    assert session.do("append", content="C", by=member) == {
        "entry_id": session.id_of("B\n\n---\n\nC"),
        "was_append": True,
    }
    with pytest.raises(QueueFull):
        session.do("append", content="D")


def test_an_agents_prompt_names_its_task_and_never_reaches_a_session_that_asks_nothing(local):
    prompt = Prompt(Sender.agent("sender"), "rm -r build")
    entry = admit(local.session().identity, prompt)
    assert (entry["queued_by"], entry["metadata"]) == ("agent", {"sender_task_id": "sender"})
    for agent in (AgentProfile.objects.get(pk=SHELL), AgentProfile.objects.create(name="Yes", approve_all=True)):
        with pytest.raises(AgentsRefused):
            admit(local.session(agent=agent).identity, prompt)


def test_a_repeat_matches_a_stored_receipt_that_asked_for_approval(local):
    session = local.paused_session()
    first = session.add("Plan it", plan_mode=True, client_queue_id="one")
    prompt = Prompt(Sender.person(local.user), "Plan it", plan_mode=True)
    Receipt.objects.update(digest=_digest(prompt, [], await_approval=True))
    assert session.add("Plan it", plan_mode=True, client_queue_id="one") == first


def test_a_repeat_matches_the_receipt_that_release_1_stored():
    details = {"entity_references": [{"ref": "a", "n": 1}], "context_files": ["b", {"path": "c"}]}
    prompt = Prompt(Sender("renamed", 7), "Olá", model="m", plan_mode=True, **details)
    assert _digest(prompt, ["x"]) == "99c916e6ef67b8b50320256ae312462fa83386b841095174f443db34ac61869c"
