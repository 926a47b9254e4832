/** Sending bytes a piece at a time, through lost connections and restarts of the server. */

import { csrfToken, offline, Refusal, refusalIn } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";

const PIECE_BYTES = 4 * 2 ** 20;
const RETRY_MILLISECONDS = 2000;
// Enough for a server that restarts behind a proxy.
const SERVER_ERRORS_BORNE = 30;

const signedOut = () =>
  new Refusal("UNAUTHORIZED", gettext("Your sign-in has ended. Keep this page open, and sign in again in another tab."));

/** Signing in changes the token. */
function takeNewToken() {
  const token = document.cookie.match(/(?:^|; )kandev_csrf=(\w+)/)?.[1];
  if (token) document.querySelector("meta[name=csrf-token]")?.setAttribute("content", token);
}

/**
 * Send bytes as the body, and resolve to the JSON answer. WRONG_OFFSET is an answer too: it says what was received.
 * @param {string} method
 * @param {string} url
 * @param {Blob} bytes
 * @param {(sent: number) => void} [onProgress]
 * @returns {Promise<any>}
 */
export function sendBytes(method, url, bytes, onProgress) {
  return new Promise((resolve, reject) => {
    // fetch does not report an upload's progress.
    const call = new XMLHttpRequest();
    call.open(method, url);
    takeNewToken();
    call.setRequestHeader("X-CSRFToken", csrfToken());
    call.setRequestHeader("Content-Type", "application/octet-stream");
    call.upload.onprogress = ({ loaded }) => onProgress?.(loaded);
    call.onerror = () => reject(offline());
    call.onload = () => {
      if (call.status === 401) return reject(signedOut());
      const refusal = call.status >= 400 && refusalIn(call.responseText);
      if (refusal && refusal.code !== "WRONG_OFFSET") reject(refusal);
      else resolve(JSON.parse(call.responseText));
    };
    call.send(bytes);
  });
}

/**
 * Repeat a call that is safe to repeat, for as long as the server cannot be reached or the person is signed out.
 * @template T
 * @param {() => Promise<T>} call
 * @param {{onWait?: (advice?: string) => void, signal?: AbortSignal}} [options]
 */
export async function patiently(call, { onWait, signal } = {}) {
  for (let errors = 0; ; ) {
    signal?.throwIfAborted();
    try {
      return await call();
    } catch (error) {
      const code = error instanceof Refusal && error.code;
      if (code === "UNAUTHORIZED") onWait?.(signedOut().message);
      else if (code === "OFFLINE" || (code === "INTERNAL_ERROR" && ++errors < SERVER_ERRORS_BORNE)) onWait?.();
      else throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

/**
 * Send what the server lacks of `whole`, and resolve to the number of bytes that it then has.
 * @param {(offset: number) => string} urlAt
 * @param {Blob} whole
 * @param {number} received
 * @param {{onProgress?: (sent: number) => void, onWait?: (advice?: string) => void, signal?: AbortSignal}} options
 */
export async function sendRest(urlAt, whole, received, options) {
  while (received < whole.size) {
    // Read first: a file that was changed or unplugged would otherwise look like a lost connection.
    const piece = new Blob([await whole.slice(received, received + PIECE_BYTES).arrayBuffer()]);
    const send = () => sendBytes("PATCH", urlAt(received), piece, (sent) => options.onProgress?.(received + sent));
    ({ received } = await patiently(send, options));
  }
  return received;
}
