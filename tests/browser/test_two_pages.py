"""Two real pages of one person, on connections with seeded delays, doing random things to one queue.

No word is removed, joined or interrupted, and no pause lifted, that the page which did it had not shown.
"""

import itertools
import json
import os
import random
import re
from collections import Counter, deque
from dataclasses import dataclass

import pytest

from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

SEEDS = range(int(os.environ.get("TEST_SEEDS", 1)))
# A run goes on past the first number until the pages have been out of date in several ways.
FEWEST_ROUNDS, MOST_ROUNDS = 25, 100
# Once `wire.holds`, a frame moves only when the test says so, and never past an earlier one.
WIRE = """{
    const wire = (window.wire = {holds: false, up: [], down: [], heard: 0});
    const send = WebSocket.prototype.send;
    WebSocket = class extends WebSocket {
        constructor(url) {
            super(url).addEventListener("message", event => {
                if (!wire.holds) return;
                event.stopImmediatePropagation();
                wire.down.push(event.data);
                if (JSON.parse(event.data).id === wire.awaited?.id) wire.awaited?.resolve(JSON.parse(event.data));
            });
            wire.socket = this;
        }
        send(frame) { wire.holds ? wire.up.push(frame) : send.call(this, frame); }
    };
    wire.upload = () => new Promise(resolve => {
        wire.awaited = {id: JSON.parse(wire.up[0]).id, resolve};
        send.call(wire.socket, wire.up.shift());
    });
    wire.download = count => wire.down.splice(0, count).forEach(data => {
        const {action, payload} = JSON.parse(data);
        // It would only fetch the header, the task list and the changes again.
        if (action === "workspace.changed") return;
        wire.heard = Math.max(wire.heard, (payload.entries && payload.queue_status_generation) ?? 0);
        wire.socket.onmessage({data});
    });
    // On a busy machine, a held frame must not pass for a dead connection.
    const later = setTimeout;
    window.setTimeout = (work, delay) => (delay >= 30000 ? 0 : later(work, delay));
}"""
OFFERED = """selectors => selectors.filter(selector =>
    [...document.querySelectorAll(selector)].some(each => !each.closest("[hidden], [aria-disabled]")))"""
# Gives what the page showed, or nothing if it offers no such control now.
ACT = """([selector, pick, text]) => {
    const rows = [...document.querySelectorAll("#starting .text, #entries .text")].map(row => row.textContent);
    const shown = {rows, generation: wire.heard};
    const offered = [...document.querySelectorAll(selector)].filter(each => !each.closest("[hidden], [aria-disabled]"));
    if (!offered.length) return null;
    if (text) document.querySelector("#prompt").value = text;
    offered[pick % offered.length].click();
    return shown;
}"""
CONTROLS = {
    "#send": ("add", 12),
    "#entries .menu [data-does=remove]": ("remove", 2),
    "#entries [data-does=merge]": ("merge", 3),
    "#entries :is([data-does=up], [data-does=down])": ("reorder", 3),
    "#entries .menu [data-does=send]": ("send_now", 4),
    "[data-does=send-all]": ("send_now", 2),
    "[data-does=clear]": ("cancel", 1),
    "#toasts button": ("restore", 1),
    "#stop": ("agent.cancel", 1),
    "#hold [data-does=resume]": ("auto_run.set", 5),
    "#auto-merge": ("auto_merge.set", 1),
}


def words_in(*texts):
    return [word for text in texts for word in re.findall(r"\[hold (w\d+)\]", text)]


def neighbours_in(texts):
    return {pair for text in texts for pair in itertools.pairwise(words_in(text))}


@dataclass
class Act:
    name: str
    # The words of the rows from the top, the page's own prompts, and the latest status that had reached it.
    listed: list
    own: set
    generation: int


class Device:
    def __init__(self, page, session):
        page.add_init_script(WIRE)
        TaskPage(page, session)
        page.evaluate("wire.holds = true")
        self.page, self.acts, self.own = page, deque(), set()


class World:
    def __init__(self, project, session, chance):
        self.project, self.session, self.chance = project, session, chance
        self.words, self.tally = (f"w{number}" for number in itertools.count()), Counter()
        self.status, self.turn_began, self.hold_began = project.status(session), 0, 0

    def settle(self, turn_after=-1):
        """Wait until nothing happens by itself, and note from which status on its turn and its pause could be seen."""

        def at_rest():
            status = self.project.status(self.session)
            is_running = status["state"] == "running" and status["turn_generation"] > turn_after
            return (status["state"] == "idle" or is_running) and status

        before, self.status = self.status, wait_for(at_rest, "the queue to settle")
        if self.status["turn_generation"] != before["turn_generation"]:
            self.turn_began = before["queue_status_generation"] + 1
        if self.status["paused_reason"] != before["paused_reason"]:
            self.hold_began = before["queue_status_generation"] + 1

    def texts(self):
        return [entry["content"] for entry in self.status["entries"]]

    def running(self):
        return self.project.said(self.session, "prompt")[-1:] if self.status["state"] == "running" else []

    def act(self, device):
        offered = device.page.evaluate(OFFERED, list(CONTROLS))
        [selector] = self.chance.choices(offered, [CONTROLS[each][1] for each in offered])
        name, text = CONTROLS[selector][0], ""
        if name == "add":
            text = f"[hold {next(self.words)}]" + "[fail]" * (self.chance.random() < 0.3)
        if shown := device.page.evaluate(ACT, [selector, self.chance.randrange(12), text]):
            device.own |= set(words_in(text))
            device.acts.append(Act(name, words_in(*shown["rows"]), set(device.own), shown["generation"]))

    def end_turn(self):
        if gates := words_in(*self.running()):
            generation = self.status["turn_generation"]
            for gate in gates:
                self.project.touch(gate)
            self.settle(turn_after=generation)

    def upload(self, device):
        frame = json.loads(device.page.evaluate("wire.up[0] ?? 'null'"))
        if frame is None:
            return False
        name = frame["action"].removeprefix("message.queue.")
        if name == "get" or name.endswith(".subscribe"):
            device.page.evaluate("wire.upload()")
            return True
        act = device.acts.popleft()
        assert name == act.name, "A request overtook an earlier one."
        before, waiting, began = self.status, self.texts(), (self.turn_began, self.hold_began)
        answer = device.page.evaluate("wire.upload()")
        refusal = answer["payload"] if answer["type"] == "error" else {}
        self.tally[refusal.get("details", {}).get("changed") or refusal.get("code") or name] += 1
        self.settle()
        self.check(act, before, waiting, *began)
        return True

    def trickle(self, device):
        for _ in range(self.chance.randrange(3)):
            self.upload(device)
        device.page.evaluate("count => wire.download(count)", self.chance.randrange(3))

    def catch_up(self, device):
        device.page.evaluate("wire.download(Infinity)")
        while self.upload(device):
            device.page.evaluate("wire.download(Infinity)")

    def check(self, act, before, waiting, turn_began, hold_began):
        has_new_turn = self.status["turn_generation"] != before["turn_generation"]
        now = self.texts() + (self.running() if has_new_turn else [])
        removed = set(words_in(*waiting)) - set(words_in(*now))
        assert removed <= set(act.listed if act.name in ("remove", "cancel") else ()), (act, waiting, now)

        joined = neighbours_in(now) - neighbours_in(waiting) if act.name != "restore" else ()
        for pair in joined:
            # Each word of both rows, and not only the two that meet.
            [whole] = [words_in(text) for text in now if pair[0] in words_in(text)]
            assert set(whole) <= {*act.listed, *act.own}, (act, waiting, now)
            if act.name == "merge":
                assert pair in itertools.pairwise(act.listed), (act, waiting, now)
            elif set(pair) <= set(act.listed) - act.own:
                assert act.listed.index(pair[0]) < act.listed.index(pair[1]), (act, waiting, now)

        if before["state"] == "running" and (has_new_turn or self.status["state"] == "idle"):
            assert act.generation >= turn_began, ("An unseen turn was interrupted.", act)
        if before["paused_reason"] and self.status["auto_run"] and has_new_turn:
            assert act.generation >= hold_began, ("An unseen pause was lifted.", act)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_page_removes_joins_or_interrupts_what_it_had_not_shown(tabs, project, seed):
    project.server.ok("PATCH", "/api/settings/queue", max_per_session=0, auto_merge_enabled=True)
    project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause")
    session, chance = project.session(), random.Random(seed)
    devices = [Device(tabs.open(project.server), session) for _ in range(2)]
    world = World(project, session, chance)

    def were_often_stale():
        return len(world.tally.keys() & {"text", "order", "turn", "hold"}) > 1

    for done in range(MOST_ROUNDS):
        if done >= FEWEST_ROUNDS and were_often_stale():
            break
        one, other = chance.sample(devices, 2)
        for device in devices:
            world.catch_up(device) if chance.random() < 0.6 else world.trickle(device)
        # What the first page has yet to hear of when it acts.
        if chance.random() < 0.6:
            world.act(other)
            world.catch_up(other)
        if chance.random() < 0.4:
            world.end_turn()
        for _action in range(chance.randint(1, 3)):
            world.act(one)
    for device in devices:
        world.catch_up(device)
    print(world.tally)
    assert were_often_stale(), "The pages were hardly ever out of date."
