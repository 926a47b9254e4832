/** The queue panel: its header, the reason for a pause, and what each control asks of the server. */

import { announce, announceError, speak } from "../announce.js";
import { find, findAll, on } from "../dom.js";
import { isOffline } from "../http.js";
import { format, gettext, ngettext } from "../i18n.js";
import { reorderable } from "./reorder.js";
import { edit, unsavedEdit } from "./editor.js";
import { drawActions, drawRows, drawText, setDisabled } from "./rows.js";
import { queueTimer } from "./timer.js";

const UNPINNED = "kandev.queue.unpinned";
// These would send or join a prompt as it was before an edit that is still open.
const PASS_OVER_EDITS = ["send-all", "resume", "retry", "merge"];

/**
 * @param {import("./client.js").QueueClient} queue
 * @param {{username: string, pauses: Record<string, string>} & import("./editor.js").Page} page
 */
export function queuePanel(queue, { username, pauses, ...editing }) {
  const panel = find("#queue");
  const list = find("#entries");
  const autoRun = find("#auto-run", panel, HTMLInputElement);
  const autoMerge = find("#auto-merge", panel, HTMLInputElement);
  const [pin, collapse] = [find("[data-does=pin]"), find("[data-does=collapse]")];
  const holds = JSON.parse(find("#hold-texts").textContent ?? "");
  const entries = () => queue.status?.entries ?? [];
  /** @type {{reason: string, turn?: number} | undefined} The pause that went with the last entry. */
  let lifted;

  /** @param {import("./state.js").Status} status */
  function drawHold(status) {
    const waiting = status.entries.length > 0;
    // The activity line already shows this session's own turn.
    const other = status.hold?.reason === "own_turn" ? "" : (status.hold?.reason ?? "");
    const hold = find("#hold");
    // A reviewer is never current, and its prompts run all the same.
    const isElsewhere = !status.is_current && "elsewhere" in hold.dataset;
    const reason = isElsewhere ? "elsewhere" : status.auto_run ? other : status.paused_reason || "off";
    hold.hidden = !reason || !(waiting || status.paused_reason || isElsewhere) || status.is_archived || !!status.resume_at;
    hold.classList.toggle("warn", reason in pauses);
    const texts = { ...holds, ...pauses, elsewhere: hold.dataset.elsewhere, off: hold.dataset.off };
    find(".reason", hold).textContent = texts[/** @type {"off"} */ (reason)] ?? "";
    find(".detail", hold).textContent = reason in pauses ? status.paused_detail : "";
    find(".advice", hold).hidden = reason !== "stopped";
    const usual = status.auto_run ? "" : status.unfinished_message_id ? "unfinished" : "resume";
    const fix = { elsewhere: "current", agent_unavailable: "retry", over_budget: "retry", held: "resume" }[reason] ?? usual;
    for (const button of findAll("[data-fix]", hold)) button.hidden = button.dataset.fix !== fix;
  }

  function draw() {
    const status = queue.status;
    const busy = queue.busy || !queue.connected || !status;
    panel.hidden = queue.gone;
    for (const control of findAll("[data-guarded]", panel)) setDisabled(control, busy);
    if (!status) return;

    const used = { count: status.count + status.starting.length, max: status.max };
    find("#capacity").textContent = status.max ? format(gettext("%(count)s of %(max)s"), used) : String(used.count);
    const count = status.count - status.entries.length;
    find("#unlisted").hidden = !count;
    find("#unlisted").textContent = format(gettext("And %(count)s more"), { count });
    autoRun.checked = status.auto_run;
    autoRun.setAttribute("aria-describedby", status.auto_run ? "auto-run-on" : "auto-run-off");
    autoMerge.checked = status.auto_merge ?? false;
    setDisabled(autoMerge, busy || !status.auto_merge_available);
    for (const control of findAll("[data-from]", panel)) control.hidden = status.entries.length < Number(control.dataset.from);
    drawHold(status);
    drawRows(find("#starting"), status.starting, username);
    drawRows(list, status.entries, username).forEach((row, index) => drawActions(row, index, { status, username, busy }));
  }

  /** @param {boolean} open */
  function expand(open) {
    collapse.ariaExpanded = String(open);
    find("#queue-rows").hidden = !open;
  }

  /** @param {string[]} ids The server keeps them for ten minutes, so this outlasts a lost connection. */
  async function restore(ids) {
    const paused_reason = lifted?.turn === queue.status?.turn_generation ? lifted?.reason : undefined;
    if (!queue.connected) announce(gettext("The prompts will be restored once the server can be reached."));
    for (let unanswered = false; ; unanswered = true) {
      try {
        await queue.mutate("restore", { entry_ids: ids, paused_reason }, { awaitsConnection: true });
        return speak(gettext("Restored"));
      } catch (error) {
        // Only the first try's answer was lost.
        if (unanswered && ids.some((id) => queue.listed(id))) return speak(gettext("Restored"));
        if (!isOffline(error)) return announceError(error);
      }
    }
  }

  /** @type {(name: string, payload: object, ids: string[], expected?: []) => Promise<void>} */
  async function remove(name, payload, ids, expected) {
    const { connected, status } = queue;
    /** @type {(text: string, removed: string[], reason?: string | null) => void} */
    const offerUndo = (text, removed, reason) => {
      if (reason) lifted = { reason, turn: status?.turn_generation };
      announce(text, { action: { label: gettext("Undo"), run: () => restore(removed) } });
    };
    try {
      const outcome = await queue.mutate(name, payload, { expected });
      const count = outcome?.removed;
      const text = name === "remove" ? gettext("Prompt removed") : ngettext("%(count)s prompt removed", "%(count)s prompts removed", count);
      if (outcome && count !== 0) offerUndo(format(text, { count }), outcome.entry_ids ?? ids, outcome.lifted_pause);
    } catch (error) {
      if (!connected || !isOffline(error)) throw error;
      offerUndo(gettext("The connection broke, so the prompts may have been removed."), ids, status?.paused_reason);
    }
  }

  /** @type {(id: string | undefined, to: number) => Promise<void>} */
  async function move(id, to) {
    const from = entries().findIndex((entry) => entry.id === id);
    if (from < 0 || from === to || !entries()[to]) return;
    const order = entries().toSpliced(from, 1).toSpliced(to, 0, entries()[from]);
    if (await queue.mutate("reorder", { ordered_ids: order.map((entry) => entry.id) }, { expected: order })) {
      speak(format(gettext("Moved to #%(number)s"), { number: to + 1 }));
    }
  }

  /** @type {(name: string, payload: object, outcome: string) => Promise<unknown>} */
  const perform = async (name, payload, outcome) => (await queue.mutate(name, payload)) && speak(outcome);

  /** @type {Record<string, (row: HTMLElement, id: string, index: number) => unknown>} */
  const actions = {
    "auto-run": () => {
      const enabled = !queue.status?.auto_run;
      return perform("auto_run.set", { enabled }, enabled ? gettext("Auto-run is on") : gettext("Auto-run is off"));
    },
    "auto-merge": () => {
      const enabled = !queue.status?.auto_merge;
      return perform("auto_merge.set", { enabled }, enabled ? gettext("Auto-merge is on") : gettext("Auto-merge is off"));
    },
    resume: () => perform("auto_run.set", { enabled: true }, gettext("Auto-run is on")),
    retry: () => perform("resend", { message_id: queue.status?.unfinished_message_id }, gettext("Sent")),
    "send-all": async () => {
      const count = entries().length + (queue.status?.starting.length ?? 0);
      const outcome = await queue.mutate("send_now", { scope: "all", shown: queue.shownAndSent });
      if (outcome?.sent_count < count) announce(gettext("These prompts cannot be joined, so they run one after another."));
      else if (outcome) speak(gettext("Sent"));
    },
    send: (_, id) => perform("send_now", { scope: "entry", entry_id: id }, gettext("Sent")),
    merge: (_, id, index) => perform("merge", { entry_id: id }, format(gettext("Added to #%(number)s"), { number: index })),
    edit: (row) => edit(queue, row, editing),
    unfold: async (row, id) => {
      const button = find("[data-does=unfold]", row);
      const entry = await queue.entry(id);
      button.ariaExpanded = String(button.ariaExpanded !== "true");
      if (entry) drawText(row, entry.content);
    },
    up: (_, id, index) => move(id, index - 1),
    down: (_, id, index) => move(id, index + 1),
    remove: (_, id) => remove("remove", { entry_id: id }, [id]),
    clear: () => {
      panel.focus();
      return remove("cancel", {}, entries().map((entry) => entry.id), []);
    },
    collapse: () => expand(collapse.ariaExpanded !== "true"),
    pin: () => {
      const pinned = pin.ariaPressed !== "true";
      pin.ariaPressed = String(pinned);
      localStorage.setItem(UNPINNED, pinned ? "" : "yes");
      if (pinned) expand(true);
    },
  };

  on(panel, "click", "[data-does]", async (control, event) => {
    // A switch shows what the server said, and nothing sooner.
    if (control.role === "switch") event.preventDefault();
    if (control.ariaDisabled === "true") return;
    const does = control.dataset.does ?? "";
    const edited = unsavedEdit();
    if (edited && (PASS_OVER_EDITS.includes(does) || (does === "auto-run" && !queue.status?.auto_run))) {
      expand(true);
      edited.focus();
      return announce(gettext("Save or cancel your edit first."));
    }
    const row = control.closest("li") ?? panel;
    const id = row.dataset.id ?? "";
    try {
      await actions[does](row, id, entries().findIndex((entry) => entry.id === id));
    } catch (error) {
      announceError(error);
    }
  });
  reorderable(list, (row, index) => move(row.dataset.id, index).catch(announceError));

  const pinned = !localStorage.getItem(UNPINNED);
  pin.ariaPressed = String(pinned);
  expand(pinned || !pin.checkVisibility());
  queueTimer(queue, holds);
  queue.addEventListener("change", draw);
  draw();
}
