import assert from "node:assert/strict";
import { test } from "node:test";

import { QueueState } from "../../kandev/workbench/static/workbench/queue/state.js";

const OLD = { task_id: "t", session_id: "s", session_incarnation_id: "old" };
const NEW = { ...OLD, session_incarnation_id: "new" };

const policy = (auto_merge, auto_merge_source, auto_merge_revision) => ({
  auto_merge_available: true,
  auto_merge,
  auto_merge_source,
  auto_merge_revision,
});
const UNAVAILABLE = { auto_merge_available: false };

function status(generation, fields = policy(true, "global", 0), ids = []) {
  const entries = ids.map((id) => ({ id }));
  const ordering = { queue_status_epoch: "first", queue_status_generation: generation };
  return { ...OLD, ...ordering, entries, count: ids.length, auto_run: true, merge_enabled: true, ...fields };
}

function create(state, { task_id, session_id, session_incarnation_id }, workspace_id = "w") {
  state.setTask({ id: task_id, workspace_id });
  state.setSession({ id: session_id, task_id, queue_incarnation_id: session_incarnation_id });
}

function after(...statuses) {
  const state = new QueueState();
  create(state, OLD);
  statuses.forEach((each) => state.apply(each));
  return state;
}

function policyIn(state) {
  const { auto_merge_available, auto_merge, auto_merge_source, auto_merge_revision } = state.status("s");
  return { auto_merge_available, auto_merge, auto_merge_source, auto_merge_revision };
}

const idsIn = (state) => state.status("s").entries.map((entry) => entry.id);
const settled = () => new Promise(setImmediate);
const inEpoch = (queue_status_epoch, payload) => ({ ...payload, queue_status_epoch });

test("the identity has the wire's names", () => {
  assert.deepEqual(after().identity("s"), OLD);
});

test("a status of another incarnation or an unknown session is refused whole", () => {
  const state = after(status(1, undefined, ["a"]), { ...status(9, policy(false, "session", 1), ["b"]), ...NEW });
  state.apply({ ...status(1), session_id: "unknown" });
  assert.deepEqual([idsIn(state), policyIn(state)], [["a"], policy(true, "global", 0)]);
  assert.equal(state.status("unknown"), undefined);
});

test("a new incarnation starts over on epochs, generation and policy", () => {
  const state = after(status(1), inEpoch("second", status(9, policy(false, "session", 5), ["a"])));
  create(state, NEW);
  assert.equal(state.status("s"), undefined);
  state.apply({ ...status(1), ...NEW });
  assert.deepEqual([idsIn(state), policyIn(state)], [[], policy(true, "global", 0)]);
});

test("a failure before any success has no value, and a success then brings one", () => {
  const state = after(status(1, UNAVAILABLE, ["a"]));
  assert.deepEqual([idsIn(state), policyIn(state)], [["a"], { ...policy(), ...UNAVAILABLE }]);
  state.apply(status(2, policy(false, "global", 3)));
  assert.deepEqual(policyIn(state), policy(false, "global", 3));
});

test("an unavailable status keeps the last policy and still brings its entries", () => {
  const state = after(status(1, policy(true, "session", 2)), status(2, UNAVAILABLE, ["a"]));
  assert.deepEqual([idsIn(state), policyIn(state)], [["a"], { ...policy(true, "session", 2), ...UNAVAILABLE }]);
});

test("a delayed failure of a lower generation changes nothing", () => {
  const state = after(status(5, undefined, ["a"]), status(4, UNAVAILABLE));
  assert.deepEqual([idsIn(state), policyIn(state)], [["a"], policy(true, "global", 0)]);
});

test("a delayed success of a lower generation does not restore availability", () => {
  assert.equal(policyIn(after(status(5, UNAVAILABLE), status(4))).auto_merge_available, false);
});

test("within one generation the available status wins in either order", () => {
  assert.ok(policyIn(after(status(5), status(5, UNAVAILABLE))).auto_merge_available);
  assert.ok(policyIn(after(status(5, UNAVAILABLE), status(5))).auto_merge_available);
});

test("a restart's epoch is taken at any generation, and retires the one before", () => {
  const state = after(status(50, undefined, ["a"]), inEpoch("second", status(1, undefined, ["b"])));
  state.apply(status(51, policy(false, "session", 9), ["c"]));
  assert.deepEqual([idsIn(state), policyIn(state)], [["b"], policy(true, "global", 0)]);
});

test("a new socket may return to an earlier process", () => {
  const state = after(status(1), inEpoch("second", status(2)));
  state.socketOpened();
  state.apply(status(3, undefined, ["a"]));
  assert.deepEqual(idsIn(state), ["a"]);
});

for (const [name, known, next, accepted] of [
  ["a higher global revision", policy(true, "global", 1), policy(false, "global", 2), true],
  ["an equal revision", policy(true, "global", 1), policy(false, "global", 1), true],
  ["a lower global revision", policy(true, "global", 2), policy(false, "global", 1), false],
  ["a lower session revision", policy(true, "session", 2), policy(false, "session", 1), false],
  ["the first override, whatever its revision", policy(true, "global", 9), policy(false, "session", 1), true],
  ["a return to global", policy(true, "session", 1), policy(false, "global", 9), false],
]) {
  test(`${name} is ${accepted ? "accepted" : "refused"}, across a restart too`, () => {
    for (const epoch of ["first", "second"]) {
      assert.deepEqual(policyIn(after(status(1, known), inEpoch(epoch, status(2, next)))), accepted ? next : known);
    }
  });
}

test("a status without ordering uses a complete policy, and otherwise keeps the known one", () => {
  const state = after(status(3, UNAVAILABLE));
  state.apply({ ...OLD, entries: [], auto_merge: false, auto_merge_source: "global", auto_merge_revision: 1 });
  state.apply({ ...OLD, entries: [{ id: "a" }], auto_merge: true });
  assert.deepEqual([idsIn(state), policyIn(state)], [["a"], policy(false, "global", 1)]);
  assert.equal(state.status("s").queue_status_generation, 3);
});

test("an optimistic reorder or clear keeps ordering and policy", () => {
  const before = status(7, policy(false, "session", 2), ["a", "b"]);
  const state = after(before);
  state.setEntries("s", before.entries.toReversed());
  assert.deepEqual(idsIn(state), ["b", "a"]);
  state.setEntries("s", []);
  assert.deepEqual(state.status("s"), { ...before, entries: [], count: 0 });
});

const REMOVALS = {
  session: (state) => state.removeSession("s"),
  task: (state) => state.removeTask("t"),
  workspace: (state) => state.removeWorkspace("w"),
};

for (const [what, remove] of Object.entries(REMOVALS)) {
  test(`removing the ${what} forgets its queue and token, and no other`, () => {
    const other = { task_id: "t2", session_id: "s2", session_incarnation_id: "other" };
    const state = after(status(1));
    create(state, other, "w2");
    state.apply({ ...status(1), ...other });
    state.beginOperation("s", "old");
    remove(state);
    assert.equal(state.identity("s"), undefined);
    create(state, OLD);
    assert.deepEqual([state.status("s"), state.isBusy("s")], [undefined, false]);
    assert.ok(state.status("s2"));
  });

  for (const late of ["success", "error", "refetch", "failed refetch"]) {
    test(`after the ${what} is recreated, a late ${late} and its finally leave the new operation alone`, async () => {
      const state = after(status(1));
      const [mutation, refetch, replacement] = [0, 1, 2].map(() => Promise.withResolvers());
      const old = state.operate(OLD, () => refetch.promise, () => mutation.promise);
      if (late.includes("refetch")) mutation.resolve("old answer");
      await settled();

      remove(state);
      create(state, NEW);
      const fresh = { ...status(1, undefined, ["new"]), ...NEW };
      state.apply(fresh);
      const current = state.operate(NEW, async () => fresh, () => replacement.promise);

      if (late === "error") mutation.reject(new Error("old"));
      else mutation.resolve("old answer");
      if (late === "failed refetch") refetch.reject(new Error("old"));
      else refetch.resolve(status(99, policy(false, "session", 9), ["old"]));
      assert.equal(await old, undefined);
      assert.deepEqual([state.isBusy("s"), idsIn(state), policyIn(state)], [true, ["new"], policy(true, "global", 0)]);

      replacement.resolve("new answer");
      assert.equal(await current, "new answer");
      assert.equal(state.isBusy("s"), false);
    });
  }
}

test("an operation cannot begin beside another, or for a stale incarnation", async () => {
  const state = after();
  assert.equal(await state.operate(NEW, assert.fail, assert.fail), undefined);
  state.beginOperation("s", "old");
  assert.equal(await state.operate(OLD, assert.fail, assert.fail), undefined);
  assert.ok(state.isBusy("s"));
});

test("finishing twice does not clear the next operation", () => {
  const state = after();
  const first = state.beginOperation("s", "old");
  state.finishOperation("s", first);
  state.beginOperation("s", "old");
  state.finishOperation("s", first);
  assert.ok(state.isBusy("s"));
});

test("a failed mutation is tried once, stays busy through its refetch, and then reports", async () => {
  const state = after(status(1));
  const refetch = Promise.withResolvers();
  let tries = 0;
  const outcome = state.operate(OLD, () => refetch.promise, () => Promise.reject(new Error(`try ${++tries}`)));
  await settled();
  assert.ok(state.isBusy("s"));
  refetch.resolve(status(2, undefined, ["a"]));
  await assert.rejects(outcome, /try 1/);
  assert.deepEqual([state.isBusy("s"), idsIn(state), tries], [false, ["a"], 1]);
});

test("a refetch alone holds its own token, and does not overwrite a newer push", async () => {
  const state = after(status(1));
  const refetch = Promise.withResolvers();
  const done = state.operate(OLD, () => refetch.promise);
  assert.ok(state.isBusy("s"));
  state.apply(status(3, undefined, ["pushed"]));
  refetch.resolve(status(2, undefined, ["fetched"]));
  await done;
  assert.deepEqual([state.isBusy("s"), idsIn(state)], [false, ["pushed"]]);
});
