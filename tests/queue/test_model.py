"""Random histories, against a reference model: nothing accepted is lost, doubled or reordered."""

import itertools
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from kandev.core.errors import Refusal
from kandev_queue.policy import save_settings
from kandev_queue.queues import locked_queue
from kandev_queue.status_cache import status_cache_of
from kandev_runner.profiles import save_profile
from kandev_workflow.turn_end import fail_to_start

pytestmark = pytest.mark.both_databases

CAPACITY = 4
picks, sides = st.integers(0, 11), st.sampled_from([0, 0, 0, 1])
runner_events = st.lists(st.sampled_from(["works", "works", "fails", "restart"]), max_size=3)


@dataclass
class Item:
    id: str
    text: str
    sender: object
    state: str = "waiting"


@dataclass
class Model:
    """One queue as a plain list. An item keeps its place in it while it is reserved or removed."""

    line: object
    items: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    turn: str = "idle"
    sending_now: bool = False
    auto_run: bool = True
    reason: str | None = None
    auto_merge: bool = False
    # What was said after Stop, and runs while the rest is held.
    let_through: list = field(default_factory=list)

    def __post_init__(self):
        # As if it had a subscriber, so that a status which was kept too long shows.
        self.cache = status_cache_of(self.line.identity)

    def having(self, *states):
        return [item for item in self.items if item.state in states]

    def pick(self, number, state="waiting"):
        items = self.having(state)
        return items[number % len(items)] if items else None

    def switch(self, on, reason=None):
        self.auto_run, self.reason, self.let_through = on, reason, []

    def lift_empty_pause(self):
        if self.reason and not self.having("waiting"):
            self.switch(True)

    def pause(self, reason):
        self.let_through = []
        if (self.auto_run or self.reason) and self.having("waiting"):
            self.switch(False, reason)

    def withdraw(self):
        for item in self.having("reserved"):
            item.state = "waiting"
        self.sending_now = False
        self.turn = "idle" if self.turn == "starting" else self.turn

    def end(self, reason):
        stopped, self.turn = self.turn == "stopping", "starting" if self.sending_now else "idle"
        if reason and not stopped:
            self.pause(reason)

    def settle(self):
        if self.turn == "idle" and (head := self.pick(0)) and (self.auto_run or head in self.let_through):
            head.state, self.turn = "reserved", "starting"


def attempt(model, action, refusal, **payload):
    """The answer, or None after checking that the action is refused exactly when the model says."""
    try:
        answer, code = model.line.do(action, **payload), None
    except Refusal as error:
        answer, code = None, error.code
    assert code == (refusal or None)
    return answer


class Queues(RuleBasedStateMachine):
    def __init__(self, local, people):
        super().__init__()
        # The model has no timers. An agent that goes on by itself is covered by test_retries.py and the crash test.
        save_profile(local.agent, on_limit="pause")
        self.models, self.people = [Model(local.session()), Model(local.session())], people
        self.words, self.repeats = (f"w{number}" for number in itertools.count()), []
        self.statuses = {}

    @rule(side=sides, who=sides, action=st.sampled_from(["add", "add", "append"]), times=st.integers(1, 3))
    def add(self, side, who, action, times):
        model, by = self.models[side], self.people[who]
        for word in itertools.islice(self.words, times):
            tail = model.pick(-1)
            joins = tail and tail.sender == by and (action == "append" or model.auto_merge)
            full = not joins and len(model.having("waiting", "reserved")) >= CAPACITY
            request = {"by": by, "content": word, "client_queue_id": word}
            answer = attempt(model, action, full and "queue_full", **request)
            if answer:
                model.lift_empty_pause()
            if joins:
                tail.text += ("\n\n---\n\n" if action == "append" else "\n\n") + word
            elif answer:
                model.items.append(Item(answer.get("id") or answer["entry_id"], word, by))
            if answer and action == "add":
                self.repeats.append((model, request, answer))
            model.settle()

    @precondition(lambda self: any(model.reason for model in self.models))
    @rule(events=runner_events)
    def add_as_the_page_does(self, events):
        side, model = next((side, model) for side, model in enumerate(self.models) if model.reason)
        word, live = next(self.words), model.having("waiting", "reserved")
        goes_ahead = model.reason == "stopped" and model.having("waiting")
        passing = [item for item in model.let_through if item in live]
        folds = not goes_ahead and model.auto_merge and (tail := model.pick(-1)) and tail.sender == self.people[0]
        full = len(live) >= CAPACITY and not folds and (passing or not goes_ahead)
        if answer := attempt(model, "add", full and "queue_full", content=word, after_stop=True):
            model.lift_empty_pause()
            item = Item(answer["id"], word, self.people[0])
            if folds:
                tail.text += f"\n\n{word}"
            elif goes_ahead:
                model.let_through = [*passing, item]
                model.items = model.let_through + [each for each in model.items if each not in passing]
            else:
                model.items.append(item)
            model.settle()
        self.run(side, events)

    @precondition(lambda self: self.repeats)
    @rule(number=picks)
    def repeat(self, number):
        model, request, first = self.repeats[number % len(self.repeats)]
        alive = any(model is each for each in self.models)
        assert attempt(model, "add", not alive and "NOT_FOUND", **request) == (first if alive else None)

    @rule(
        side=sides,
        number=picks,
        action=st.sampled_from(["remove", "restore", "update", "merge", "cancel"]),
    )
    def edit(self, side, number, action):
        model, me = self.models[side], self.people[0]
        item = model.pick(number, "removed" if action == "restore" else "waiting")
        if item is None:
            return
        if action == "restore":
            model.line.do("restore", entry_ids=[item.id])
            item.state = "waiting"
        elif action == "update":
            word = next(self.words)
            if attempt(model, "update", item.sender != me and "entry_not_found", entry_id=item.id, content=word):
                item.text = word
        elif action == "merge":
            above = [None, *model.having("waiting")][model.having("waiting").index(item)]
            allowed = above and above.sender == item.sender == me
            if attempt(model, "merge", not allowed and "VALIDATION_ERROR", entry_id=item.id):
                above.text += f"\n\n{item.text}"
                model.items.remove(item)
        else:
            model.line.do(action, entry_id=item.id)
            for each in [item] if action == "remove" else model.having("waiting"):
                each.state = "removed"
            model.lift_empty_pause()

    @rule(side=sides, random=st.randoms(use_true_random=False))
    def reorder(self, side, random):
        model = self.models[side]
        order = random.sample(model.having("waiting"), len(model.having("waiting")))
        model.line.do("reorder", ordered_ids=[item.id for item in order])
        model.items = [order.pop(0) if item.state == "waiting" else item for item in model.items]

    @rule(side=sides, action=st.sampled_from(["auto_run.set", "auto_merge.set", "drain"]), on=st.booleans())
    def switch(self, side, action, on):
        model = self.models[side]
        if attempt(model, action, action == "drain" and model.turn != "idle" and "session_busy", enabled=on):
            if action == "auto_merge.set":
                model.auto_merge = on
            else:
                model.switch(on or action == "drain")

    @rule(side=sides, number=st.none() | picks, events=runner_events)
    def send_now(self, side, number, events):
        model = self.models[side]
        item = None if number is None else model.pick(number)
        live = model.having("waiting", "reserved")
        items = [item] if item else list(itertools.takewhile(lambda each: each.sender == live[0].sender, live))
        refusal = "send_now_conflict" if model.sending_now else not items and "queue_empty"
        if attempt(model, "send_now", refusal, **{"scope": "entry", "entry_id": item.id} if item else {"scope": "all"}):
            model.withdraw()
            for each in items:
                each.state = "reserved"
            model.turn, model.sending_now = "starting" if model.turn == "idle" else "stopping", True
            model.switch(True)
            self.run(side, events)

    @rule(side=sides)
    def stop(self, side):
        model = self.models[side]
        model.line.do("stop")
        if model.turn != "idle":
            model.withdraw()
            model.turn = "idle" if model.turn == "idle" else "stopping"
            model.pause("stopped")

    @rule(side=sides, events=runner_events)
    def run(self, side, events):
        model = self.models[side]
        for event in events:
            if model.turn == "starting":
                self.start(model, event)
            elif model.turn != "idle":
                outcome = "completed" if event == "works" else "failed"
                model.line.restart() if event == "restart" else model.line.finish(outcome)
                model.end({"fails": "turn_failed", "restart": "interrupted"}.get(event))
            model.settle()

    def start(self, model, event):
        if event == "works":
            assert model.line.send()
            model.sent.append("\n\n".join(item.text for item in model.having("reserved")))
            model.items, model.turn, model.sending_now = model.having("waiting", "removed"), "running", False
        elif event == "fails":
            with locked_queue(model.line.identity) as queue:
                fail_to_start(queue, model.line.generation(), "No key")
            model.withdraw()
            model.pause("agent_unavailable")
        else:
            model.line.restart()
            if not model.sending_now:
                model.withdraw()

    @rule(side=sides)
    def transfer(self, side):
        source, destination = self.models[side], self.models[1 - side]
        source.line.transfer(destination.line)
        source.withdraw()
        destination.items += source.having("waiting")
        source.items = source.having("removed")
        destination.switch(all(model.auto_run or model.reason for model in self.models))
        source.switch(True)

    @precondition(lambda self: len(self.repeats) > 5)
    @rule(side=sides)
    def recreate(self, side):
        self.models[side] = Model(self.models[side].line.recreate())

    @invariant()
    def the_queues_are_as_the_model_says(self):
        for model in self.models:
            model.settle()
            status = model.line.status()
            for key, state in [("entries", "waiting"), ("starting", "reserved")]:
                shown = [(entry["id"], entry["content"]) for entry in status[key]]
                assert shown == [(item.id, item.text) for item in model.having(state)]
            assert (status["state"], status["auto_run"]) == (model.turn, model.auto_run)
            assert (status["paused_reason"], model.line.sent()) == (model.reason, model.sent)
            # A page ignores a status that is no newer than the one it shows.
            key = (status["session_incarnation_id"], status["queue_status_generation"])
            assert self.statuses.setdefault(key, status) == status


def test_random_histories_match_the_model(local, member):
    save_settings(max_per_session=CAPACITY)
    run_state_machine_as_test(
        lambda: Queues(local, [local.user, member]), settings=settings(max_examples=30, stateful_step_count=50)
    )
