/** Requests to this server, with the CSRF token. */

import { find } from "./dom.js";
import { gettext } from "./i18n.js";

/** The server's refusal, with its wire code. With the code OFFLINE, the outcome is unknown. */
export class Refusal extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const offline = () => new Refusal("OFFLINE", gettext("The server cannot be reached."));

/** @param {unknown} error */
export const isOffline = (error) => error instanceof Refusal && error.code === "OFFLINE";

/** @param {string} body */
export function refusalIn(body) {
  try {
    const { code, error } = JSON.parse(body);
    return new Refusal(code, error);
  } catch {
    return new Refusal("INTERNAL_ERROR", gettext("That did not work. Reload the page and try again."));
  }
}

/** Make a `client_queue_id`. Not randomUUID, which a page served over plain HTTP lacks. */
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const csrfToken = () => find("meta[name=csrf-token]", document, HTMLMetaElement).content;

/**
 * Send a request. Resolves to parsed JSON, or to text for any other answer. Rejects with a Refusal.
 * @param {string} method
 * @param {string} url
 * @param {object} [body] FormData goes as it is, and anything else as JSON.
 * @returns {Promise<any>}
 */
export async function request(method, url, body) {
  const json = body !== undefined && !(body instanceof FormData);
  const headers = {
    "X-CSRFToken": csrfToken(),
    "X-Requested-With": "fetch",
    ...(json && { "Content-Type": "application/json" }),
  };
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: json ? JSON.stringify(body) : body });
    text = await response.text();
  } catch {
    throw offline();
  }
  // The sign-in has ended. Loading the page again leads to the form, and then back here.
  if (response.status === 401) location.reload();
  if (!response.ok) throw refusalIn(text);
  return response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
}

/** @param {string} url Resolves to the file's bytes, or rejects with a Refusal. */
export async function download(url) {
  const response = await fetch(url).catch(() => Promise.reject(offline()));
  if (!response.ok) throw refusalIn(await response.text());
  return response.blob();
}
