/** Joins the screen to /ws/terminal. */

import { find, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";
import { keys, withControl } from "./keys.js";
import { openScreen } from "./xterm.js";

const LONGEST_PAUSE = 4000;
const MAX_INPUT = 2 ** 20;

const room = find("#room");
const place = find("#screen");
const trouble = find("#trouble");

/** @type {WebSocket | undefined} */
let socket;
let size = { columns: 80, rows: 24 };
let pause = 0;
// Set while the screen takes the size that another tab chose.
let isFollowing = false;
let hasEnded = false;
let wantsAnother = false;
let hasRunSomething = false;

/** @param {string} text */
function say(text) {
  find("p", trouble).textContent = text;
  trouble.hidden = !text;
}

const isOpen = () => socket?.readyState === WebSocket.OPEN;
const tell = (/** @type {string} */ action, payload = {}, to = socket) =>
  to?.readyState === WebSocket.OPEN && to.send(JSON.stringify({ action: `terminal.${action}`, payload }));

/** @param {Uint8Array<ArrayBuffer>} bytes */
function sendBytes(bytes) {
  if (!isOpen()) return;
  if (bytes.length > MAX_INPUT) return say(gettext("That is too much to paste. The limit is 1 MiB."));
  socket?.send(bytes);
}

/** @param {string} text */
function send(text) {
  if (text.includes("\r")) {
    hasRunSomething = true;
    if (isOpen()) say("");
  }
  sendBytes(new TextEncoder().encode(text));
}

/** Set the screen's size in pixels, never to zero: in a hidden panel it would shrink and lose its content. */
function measure() {
  if (room.clientWidth && room.clientHeight) Object.assign(place.style, { width: `${room.clientWidth}px`, height: `${room.clientHeight}px` });
}

// The panel may have been left again while this page loaded.
await new Promise((sighted) => new ResizeObserver(() => (measure(), room.clientWidth && sighted(undefined))).observe(room));

const style = getComputedStyle(document.body);
const options = {
  fontFamily: style.getPropertyValue("--mono"),
  fontSize: 13,
  scrollback: 5000,
  minimumContrastRatio: 4.5,
  theme: { background: style.backgroundColor, foreground: style.color, selectionBackground: "#62cdb655" },
  linkHandler: {
    // A link's text may differ from its address.
    activate: (/** @type {Event} */ _event, /** @type {string} */ url) => /^https?:/.test(url) && confirm(url) && open(url, "_blank", "noreferrer"),
  },
};
const screen = await openScreen(room.dataset.xterm ?? "", place, options, {
  input: (text) => send(withControl(text)),
  binary: (text) => sendBytes(Uint8Array.from(text, (/** @type {string} */ each) => each.charCodeAt(0))),
  resize({ cols, rows }) {
    size = { columns: cols, rows };
    if (!isFollowing) tell("resize", size);
  },
});

/** @param {typeof size} other */
function follow(other) {
  isFollowing = true;
  screen.resize(other.columns, other.rows);
  isFollowing = false;
}

function connect() {
  screen.fit();
  const query = { task_id: room.dataset.task, ...size, acknowledges: true, language: document.documentElement.lang };
  const own = new WebSocket(`${location.origin.replace(/^http/, "ws")}/ws/terminal?${new URLSearchParams(/** @type {any} */ (query))}`);
  let isFirst = true;
  socket = own;
  hasEnded = wantsAnother = false;
  own.binaryType = "arraybuffer";
  own.onclose = closed;
  own.onmessage = ({ data }) => {
    if (typeof data === "string") return heed(JSON.parse(data), isFirst);
    // The first is the replay, which is drawn at the size that it was written for.
    if (isFirst) screen.write(new Uint8Array(data), () => (tell("drawn", { count: data.byteLength }, own), document.hidden || screen.fit()));
    else screen.write(new Uint8Array(data), () => tell("drawn", { count: data.byteLength }, own));
    isFirst = false;
  };
}

/**
 * Handle a control frame. An empty write queues each step behind the output that is still to be drawn.
 * @param {{type: string, action?: string, payload: any}} frame
 * @param {boolean} isFirst
 */
function heed({ type, action, payload }, isFirst) {
  if (type === "error") {
    hasEnded = isFirst;
    say(payload.message);
  } else if (action === "terminal.reset") {
    pause = 0;
    room.dataset.open = "";
    say("");
    screen.write("", () => (screen.reset(), follow(payload)));
  } else if (action === "terminal.resized") {
    screen.write("", () => follow(payload));
  } else if (action === "terminal.ended") {
    hasEnded = true;
    const exited = format(gettext("The shell exited with code %(code)s."), { code: payload.exit_code });
    if (!wantsAnother) say(payload.message || (payload.exit_code === null ? gettext("The shell was ended.") : exited));
  }
}

function closed() {
  delete room.dataset.open;
  if (wantsAnother) return connect();
  if (hasEnded) return void (socket = undefined);
  say(gettext("Reconnecting to the server…"));
  pause = Math.min(LONGEST_PAUSE, pause * 2 || 250);
  // A refused handshake gives no reason. This request distinguishes a server that is down from an ended sign-in.
  setTimeout(() => request("GET", "/signed-in").then(connect, closed), pause);
}

on(document, "click", "#restart", (button, event) => {
  if (event.detail > 1) return;
  if (!socket) connect();
  else if (isOpen() && confirm(button.dataset.question)) wantsAnother = tell("close") !== false;
  screen.focus();
});

// The tab in use decides the size.
for (const type of ["focusin", "keydown"]) place.addEventListener(type, () => screen.fit(), { capture: true });
// Changes and Files are out of sight until the focus leaves.
addEventListener("blur", () => {
  if (hasRunSomething) parent.document.dispatchEvent(new Event("files-changed"));
  hasRunSomething = false;
});

// On a phone that would raise the keyboard unasked.
const takeFocus = () => matchMedia("(pointer: coarse)").matches || screen.focus();
frameElement?.parentElement?.addEventListener("shown", takeFocus);

keys(screen, send, (error) => say(error.message));
connect();
// Do not take the focus from someone who has begun to write a prompt meanwhile.
if (!parent.document.activeElement?.matches("input, textarea")) takeFocus();
