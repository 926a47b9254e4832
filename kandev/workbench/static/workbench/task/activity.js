/** What the session is doing: in the line above the queue, on the Stop button, and for a person who is looking elsewhere. */

import { flagTitle, notify } from "../alerts.js";
import { announce, announceError, speak } from "../announce.js";
import { find } from "../dom.js";
import { gettext } from "../i18n.js";

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {Record<string, string>} states Each state's label.
 */
export function activity(queue, states) {
  const [line, stop] = [find("#activity"), find("#stop")];
  let working = false;
  /** @type {string | undefined} */
  let needed;

  /** @param {string} text */
  function report(text) {
    speak(text);
    notify(text, find("h1").textContent ?? "");
  }

  queue.addEventListener("change", () => {
    const status = queue.status;
    const state = status?.state ?? "idle";
    find("#reconnecting").hidden = queue.connected || !status;
    if (queue.gone) find("#gone").hidden = false;
    if (stop === document.activeElement && state === "idle") find("#prompt").focus();
    stop.hidden = state === "idle";
    line.hidden = state === "idle";
    find("#talk").dataset.state = state;
    if (status || !queue.connected) find("#talk").dataset.laidOut = "";
    find("#doing").textContent = states[state];
    if (!status) return;
    find(".dock").hidden = status.is_archived;

    const need = state === "needs_permission" ? states[state] : status.paused_reason && status.count ? gettext("Paused") : "";
    if (need !== needed) flagTitle(need);
    if (need && needed !== undefined && need !== needed) report(need);
    if (working && state === "idle" && !need) {
      report(gettext("Finished"));
      if (!document.hasFocus()) flagTitle(gettext("Finished"));
    }
    [working, needed] = [state !== "idle", need];
  });
  addEventListener("focus", () => flagTitle(needed ?? ""));
  stop.addEventListener("click", () => {
    queue.stop().then(({ stopped, recorded } = {}) => {
      if (!stopped) announce(gettext("That turn had already ended."));
      if (recorded === false) announce(gettext("The agent was stopped. This page will show that once the server can save again."), { error: true });
    }, announceError);
  });
}
