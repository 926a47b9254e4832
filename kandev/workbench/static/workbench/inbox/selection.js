/** Approving, moving and archiving the selected tasks. Archiving one task goes the same way. */

import { announce, announceError } from "../announce.js";
import { element, find, on } from "../dom.js";
import { request } from "../http.js";
import { format, gettext, ngettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { clear } from "./cursor.js";
import { pane, task } from "./pane.js";
import { refreshRows, selected } from "./rows.js";
import { tasksOf } from "../workflow/moves.js";

/** @typedef {import("./rows.js").Picked} Picked */

const [bar, menu] = [find("#selection"), find("#move-menu")];

/**
 * Act on each selected task in turn. Those that are refused stay selected, and are named together.
 * @param {(picked: Picked) => Promise<unknown>} act
 * @returns {Promise<string[]>} The ids of the others.
 */
async function forEachSelected(act) {
  const [done, refusals] = [/** @type {string[]} */ ([]), /** @type {string[]} */ ([])];
  await whileBusy(bar, async () => {
    for (const picked of [...selected.values()]) {
      await act(picked).then(() => done.push(picked.task), (error) => refusals.push(`${picked.title}: ${error.message}`));
    }
  });
  if (refusals.length) announceError(refusals.join("\n"));
  if (done.length) clear(done);
  return done;
}

/** @type {(ids: string[], method: string, route: string) => {label: string, run: () => Promise<void>}} */
const undoing = (ids, method, route) => ({
  label: gettext("Undo"),
  async run() {
    // From the back, so that the line does not begin on one that is about to be withdrawn.
    for (const id of [...ids].reverse()) await request(method, `/api/tasks/${id}/${route}`).catch(announceError);
    refreshRows();
  },
});

find("#approve-selected").addEventListener("click", async () => {
  const done = await forEachSelected(async ({ task, state }) => {
    if (!state) throw new Error(gettext("It has no finished changes to approve."));
    await request("POST", `/api/tasks/${task}/approve`, { state, squash: true, unseen: true });
  });
  const count = done.length;
  if (count) announce(format(ngettext("Approved %(count)s task", "Approved %(count)s tasks", count), { count }), { action: undoing(done, "DELETE", "approve") });
});

// Moving. Steps go by name, since the tasks may be of several workspaces.

/** @returns {{id: string, workspace: string, name: string}[]} */
const steps = () => JSON.parse(find("#steps").textContent ?? "[]");

menu.addEventListener("beforetoggle", () => {
  const workspaces = new Set([...selected.values()].map((picked) => picked.workspace));
  const names = new Set(steps().filter((step) => workspaces.has(step.workspace)).map((step) => step.name));
  if (!menu.matches(":popover-open")) menu.replaceChildren(...[...names].map((name) => element("button", {}, name)));
});

on(menu, "click", "button", async ({ textContent: name }) => {
  const done = await forEachSelected(async ({ task, workspace }) => {
    const step = steps().find((each) => each.workspace === workspace && each.name === name);
    if (!step) throw new Error(gettext("Its workspace has no such step."));
    const row = document.querySelector(`.row[data-task="${task}"]`);
    for (const id of row ? tasksOf(row) : [task]) await request("POST", `/api/tasks/${id}/move`, { step_id: step.id });
  });
  if (done.length) announce(format(gettext("Moved to %(step)s"), { step: name }));
});

// Archiving

/** @param {string} question The server's HTML. */
function agreed(question) {
  const dialog = find("#losses", document, HTMLDialogElement);
  find("#losses-text").innerHTML = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/** @param {string[]} ids */
async function archive(ids) {
  const body = new FormData();
  for (const id of ids) body.append("task", id);
  let result = await request("POST", "/inbox/archive", body);
  // It asks again if more is at stake by now.
  while (result.question) {
    if (!(await agreed(result.question))) return;
    body.set("confirm", result.confirm);
    result = await request("POST", "/inbox/archive", body);
  }
  const [count, refusals] = [result.archived.length, Object.values(result.refused)];
  if (refusals.length) announceError([...new Set(refusals)].join("\n"));
  clear(ids.filter((id) => !(id in result.refused)));
  const text = format(ngettext("Archived %(count)s task.", "Archived %(count)s tasks.", count), { count });
  const kept = result.keeps_work ? ` ${gettext("The unmerged work is kept.")}` : "";
  if (count) announce(text + kept, { action: undoing(result.archived, "POST", "unarchive") });
}

find("#archive-selected").addEventListener("click", () => whileBusy(bar, () => archive([...selected.keys()])).catch(announceError));
on(pane, "click", "#archive", (button) => whileBusy(button, () => archive([task])).catch(announceError));
