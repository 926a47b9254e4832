/** Tells the server while this person is looking at the task, so that their phone stays quiet. */

import { find } from "/static/workbench/dom.js";
import { csrfToken, newId } from "/static/workbench/http.js";

const RENEW_MS = 15_000;
// A tab that was left open overnight is not being looked at.
const STILL_MS = 120_000;

const [tab, task] = [newId(), find("meta[name=looking-at]", document, HTMLMetaElement).content];
let [stirredAt, looking] = [Date.now(), false];

/** @param {boolean} now */
function report(now) {
  if (!now && !looking) return;
  looking = now;
  const headers = { "X-CSRFToken": csrfToken(), "Content-Type": "application/json" };
  const body = JSON.stringify({ tab, task_id: task, is_looking: now, idle_ms: Math.max(0, Date.now() - stirredAt) });
  // A report that is lost only means a message more, or one that comes a little later.
  fetch("/looking", { method: "POST", headers, body, keepalive: true }).catch(() => {});
}

const check = () => report(!document.hidden && document.hasFocus() && Date.now() - stirredAt < STILL_MS);

for (const type of ["focus", "keydown", "pointerdown", "pointermove", "wheel"]) {
  addEventListener(
    type,
    () => {
      stirredAt = Date.now();
      if (!looking) check();
    },
    { passive: true },
  );
}
addEventListener("blur", check);
addEventListener("pagehide", () => report(false));
document.addEventListener("visibilitychange", check);
setInterval(check, RENEW_MS);
check();
