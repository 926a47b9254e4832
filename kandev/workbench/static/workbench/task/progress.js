/** Beside a running turn: how long it has taken, and how full the agent's context is. */

import { find } from "../dom.js";
import { request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { coalesced } from "../live.js";
import { listen } from "../socket.js";

const REST = 3000;
const { lang } = document.documentElement;

/** @param {number} seconds */
function clock(seconds) {
  const [hours, ...rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const [minutes, left] = rest.map((part) => String(part).padStart(2, "0"));
  return hours ? `${hours}:${minutes}:${left}` : `${rest[0]}:${left}`;
}

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {string} url
 */
export function progress(queue, url) {
  const [elapsed, context] = [find("#elapsed"), find("#context")];
  /** @type {{turn_generation: number | null, began: number, context?: {used: number, size: number} | null} | undefined} */
  let turn;
  let asked = -1;
  const isSent = () => ["running", "needs_permission", "stopping"].includes(queue.status?.state ?? "");

  function draw() {
    const shown = isSent() && turn?.turn_generation === queue.status?.turn_generation ? turn : undefined;
    elapsed.hidden = !shown;
    if (shown) elapsed.textContent = clock(Math.max(0, Date.now() - shown.began) / 1000);
    const { used = 0, size = 0 } = shown?.context ?? {};
    context.hidden = size <= 0;
    if (context.hidden) return;
    const share = Math.min(1, Math.max(0, used / size));
    find("progress", context, HTMLProgressElement).value = share;
    find("span", context).textContent = format(gettext("%(share)s of context"), { share: share.toLocaleString(lang, { style: "percent" }) });
    context.title = `${used.toLocaleString(lang)} / ${size.toLocaleString(lang)}`;
  }

  async function load() {
    const answer = isSent() && (await request("GET", url).catch(() => undefined));
    if (!answer) return;
    const began = Date.now() - answer.seconds * 1000;
    // A slow answer must not set the clock back.
    turn = { ...answer, began: turn && turn.turn_generation === answer.turn_generation ? Math.min(turn.began, began) : began };
    draw();
  }

  const loadSoon = coalesced(load, REST);
  queue.addEventListener("change", () => {
    draw();
    if (!isSent() || asked === queue.status?.turn_generation) return;
    asked = queue.status?.turn_generation ?? -1;
    load();
  });
  queue.addEventListener("subscribed", loadSoon);
  listen("session.messages_changed", () => document.hidden || loadSoon());
  document.addEventListener("visibilitychange", () => document.hidden || loadSoon());
  setInterval(() => isSent() && draw(), 500);
}
