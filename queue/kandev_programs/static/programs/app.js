/** Starts and stops the task's app, and shows it with its log. */

import { find, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";
import { inOrder, whileBusy } from "/static/workbench/submit.js";

/**
 * @typedef {object} Run
 * @property {keyof typeof STATES} state
 * @property {number | null} port
 * @property {string | null} url
 * @property {string | null} proxy_url
 * @property {boolean} is_exposed
 * @property {number[]} other_ports
 * @property {number | null} exit_code
 * @property {string} message
 * @property {string} log
 */

const STATES = {
  stopped: { label: gettext("Stopped"), tone: "", wait: 4000 },
  starting: { label: gettext("Starting"), tone: "info", wait: 500 },
  running: { label: gettext("Running"), tone: "ok", wait: 1500 },
  stopping: { label: gettext("Stopping"), tone: "info", wait: 500 },
  failed: { label: gettext("Failed"), tone: "danger", wait: 4000 },
};

const route = find("#run").dataset.url ?? "";
const preview = find("#preview", document, HTMLIFrameElement);
const reaching = find("#reaching", document, HTMLDetailsElement);
const log = find("#log");
const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
// Requests go in order, since a late answer would show an older state.
const inTurn = inOrder();
// Why the last Start or Stop was refused.
let refusal = "";
let timer = 0;

/**
 * Set an element's text only if it differs, or a screen reader would repeat it and a selection would be lost.
 * @param {HTMLElement} element
 * @param {string} text
 */
const write = (element, text) => element.textContent === text || (element.textContent = text);

/** @param {string} text */
function say(text) {
  write(find("#trouble p"), text);
  find("#trouble").hidden = !text;
}

/** @param {Run} run */
function troubleWith({ message, exit_code, other_ports, port, is_exposed }) {
  if (message) return message;
  if (exit_code !== null) return format(gettext("The command exited with code %(code)s."), { code: exit_code });
  if (is_exposed) return gettext("It listens on every address, so your network can open it without signing in. Make it listen on $HOST.");
  if (!other_ports.length) return "";
  const text = gettext("It listens on %(others)s, but not yet on its own port, %(port)s. Does the run command pass $PORT to it?");
  return format(text, { others: other_ports.join(", "), port: port ?? "" });
}

/** @param {Run} run */
function draw(run) {
  const isOver = run.state === "stopped" || run.state === "failed";
  const hadFocus = document.activeElement?.matches("#start, #stop");
  Object.assign(find("#state"), { className: `badge ${STATES[run.state].tone}`, hidden: false });
  write(find("#state"), STATES[run.state].label);
  say(refusal || troubleWith(run));
  find("#start").hidden = !isOver;
  find("#stop").hidden = isOver;
  if (hadFocus) find(isOver ? "#start" : "#stop").focus();
  find("#about").hidden = !isOver || Boolean(run.log);

  Object.assign(find("#open"), { hidden: !run.url }, run.url && { href: (!isLocal && run.proxy_url) || run.url });
  const shown = (isLocal && run.url) || "about:blank";
  find("#reload").hidden = preview.hidden = shown === "about:blank";
  if ((preview.src || "about:blank") !== shown) preview.src = shown;
  reaching.hidden = !run.url || Boolean(run.proxy_url);
  write(find("#tunnel"), `ssh -N -L ${run.port}:localhost:${run.port} ${isLocal ? "SERVER" : location.hostname.replace(/[[\]]/g, "")}`);

  find("#output").hidden = isOver && !run.log;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  const selection = getSelection();
  if (!selection || selection.isCollapsed || !log.contains(selection.anchorNode)) write(log, run.log);
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

async function look() {
  let wait = 500;
  if (!document.hidden && frameElement?.getClientRects().length !== 0) {
    try {
      /** @type {Run} */
      const run = await inTurn(() => request("GET", route));
      draw(run);
      wait = STATES[run.state].wait;
    } catch (error) {
      say(/** @type {Error} */ (error).message);
      wait = 4000;
    }
  }
  clearTimeout(timer);
  timer = setTimeout(look, wait);
}

on(document, "click", "#start, #stop", (button, event) => {
  // The second click of two would land on the button that has taken this one's place.
  if (event.detail > 1) return;
  whileBusy(button, async () => {
    refusal = "";
    await inTurn(() => request(button.id === "start" ? "POST" : "DELETE", route)).catch((error) => (refusal = error.message));
    await look();
  });
});
on(document, "click", "#reload", () => preview.setAttribute("src", preview.src));

reaching.open = !isLocal;
look();
