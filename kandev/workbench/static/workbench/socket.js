/** The tab's one connection to /ws. It opens when this module loads, and again whenever it is lost. */

import { offline, Refusal, request } from "./http.js";

const ANSWER_WITHIN = 30_000;
const LONGEST_PAUSE = 4000;

/** @type {Map<string, {resolve: (payload: any) => void, reject: (error: Refusal) => void, timer: number}>} */
const waiting = new Map();
const events = new EventTarget();
/** @type {WebSocket} */
let socket;
let lastId = 0;
let pause = 0;

export const isOpen = () => socket.readyState === WebSocket.OPEN;

/**
 * Send an action, and never retry it. Resolves to the response's payload, or rejects with a Refusal.
 * @param {string} action
 * @param {object} payload
 * @returns {Promise<any>}
 */
export function ask(action, payload) {
  return new Promise((resolve, reject) => {
    if (!isOpen()) return reject(offline());
    const id = String(++lastId);
    // After a laptop's sleep, a dead socket can look open for minutes.
    waiting.set(id, { resolve, reject, timer: setTimeout(lost, ANSWER_WITHIN) });
    socket.send(JSON.stringify({ id, type: "request", action, payload }));
  });
}

/**
 * Listen for a push by its action, or for "open" and "close". Subscribe again on each "open".
 * @param {string} action
 * @param {(payload: any) => unknown} listener
 * @param {AddEventListenerOptions} [options]
 */
export function listen(action, listener, options) {
  events.addEventListener(action, (event) => listener(/** @type {CustomEvent} */ (event).detail), options);
  if (action === "open" && isOpen()) listener(undefined);
}

/** @param {MessageEvent<string>} message */
function receive({ data }) {
  const { id, type, action, payload } = JSON.parse(data);
  if (type === "notification") return void events.dispatchEvent(new CustomEvent(action, { detail: payload }));
  const caller = waiting.get(id);
  waiting.delete(id);
  clearTimeout(caller?.timer);
  if (type === "error") caller?.reject(new Refusal(payload.code, payload.message));
  else caller?.resolve(payload);
}

function connect() {
  socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/ws?language=${document.documentElement.lang}`);
  socket.onmessage = receive;
  socket.onclose = lost;
  socket.onopen = () => {
    pause = 0;
    events.dispatchEvent(new CustomEvent("open"));
  };
}

function lost() {
  socket.onclose = socket.onmessage = null;
  socket.close();
  for (const { reject, timer } of waiting.values()) {
    clearTimeout(timer);
    reject(offline());
  }
  waiting.clear();
  events.dispatchEvent(new CustomEvent("close"));
  pause = Math.min(LONGEST_PAUSE, pause * 2 || 250);
  // A refused handshake gives no reason. This request distinguishes a server that is down from an ended sign-in.
  setTimeout(() => request("GET", "/signed-in").then(connect, lost), pause);
}

connect();
