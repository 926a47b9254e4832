/**
 * Keeps server-rendered parts of a page current.
 *
 * `data-watches="ID …"` names workspaces. A change in one fires `workspace-changed` on the body, as does a reconnection.
 * `data-live="URL"` then fetches its element's content again, and `data-every="SECONDS"` does so on a timer too.
 * A page with `data-awaits-workspace` is loaded again when the account joins one.
 */

import { findAll, keepingFocus } from "./dom.js";
import { request } from "./http.js";
import { ask, listen } from "./socket.js";

const [REST_PER_RUN, LONGEST_REST] = [5, 2000];

/**
 * Wrap `work` so that it never overlaps itself. Calls during a run, or the rest after it, cause one more run.
 * @param {() => unknown} work
 * @param {number} rest In milliseconds.
 * @param {{sparing?: boolean}} [options] To rest longer after a slow run, so that a busy server is left to its work.
 */
export function coalesced(work, rest, { sparing = false } = {}) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        const began = performance.now();
        await work();
        const spared = sparing ? Math.min(REST_PER_RUN * (performance.now() - began), LONGEST_REST) : 0;
        await new Promise((resolve) => setTimeout(resolve, Math.max(rest, spared)));
      }
    } finally {
      running = false;
    }
  };
}

const changed = coalesced(() => document.body.dispatchEvent(new Event("workspace-changed", { bubbles: true })), 400);
const watched = () => findAll("[data-watches]").flatMap((each) => each.dataset.watches?.match(/\S+/g) ?? []);
/** @type {Set<string>} On this socket. */
const subscribed = new Set();
let shutOut = false;

/** @param {string} id */
async function subscribe(id) {
  subscribed.add(id);
  const refusal = await ask("workspace.subscribe", { workspace_id: id }).then(() => undefined, (error) => error);
  if (refusal) subscribed.delete(id);
  if (refusal?.code === "NOT_FOUND") lose(id);
  else if (shutOut && !refusal) location.reload();
}

/** @param {string} id */
function lose(id) {
  subscribed.delete(id);
  // A live part drops the workspace by itself. A page that is about it says so, or else leaves.
  if (!document.querySelector(`[data-watches="${CSS.escape(id)}"]:not([data-live] *)`)) return;
  const notice = document.getElementById("gone");
  if (notice) [notice.hidden, shutOut] = [false, true];
  else location.replace("/board");
}

async function watch() {
  const fresh = watched().filter((id) => !subscribed.has(id));
  await Promise.all(fresh.map(subscribe));
  return fresh.some((id) => subscribed.has(id));
}

listen("workspace.changed", changed);
listen("workspace.deleted", ({ workspace_id }) => {
  lose(workspace_id);
  changed();
});
listen("close", () => subscribed.clear());
for (const event of ["open", "workspace.joined"]) {
  listen(event, async () => {
    await watch();
    changed();
    if (!document.querySelector("[data-awaits-workspace]")) return;
    const now = await request("GET", location.href).catch(() => undefined);
    if (now && !now.includes("data-awaits-workspace")) location.reload();
  });
}
document.addEventListener("refreshed", async () => (await watch()) && changed());

for (const part of findAll("[data-live]")) {
  let shown = "";
  let round = 0;
  const refresh = coalesced(async () => {
    const askedIn = round;
    const html = await request("GET", part.dataset.live ?? "").catch(() => shown);
    if (html === shown || askedIn !== round) return;
    const menu = part.querySelector(":popover-open, [data-holds-still][open]");
    if (menu) return menu.addEventListener("toggle", refresh, { once: true });
    // A click is lost if its target is replaced between press and release.
    if (part.matches(":hover:active")) return void refresh();
    keepingFocus(part, () => {
      part.innerHTML = shown = html;
      /** @type {any} */ (window).htmx?.process(part);
    });
    part.dispatchEvent(new Event("refreshed", { bubbles: true }));
  }, 100, { sparing: true });
  document.addEventListener("workspace-changed", refresh);
  // A script has shown the outcome of its own request, which an answer that is on its way would take back.
  part.addEventListener("outdated", () => {
    [shown, round] = ["", round + 1];
    refresh();
  });
  if (part.dataset.every) setInterval(refresh, Number(part.dataset.every) * 1000);
}
