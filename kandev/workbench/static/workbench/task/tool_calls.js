/** A tool call and its permission requests are messages of their own, which may come apart. They are shown as one row. */

import { find, findAll } from "../dom.js";

/**
 * Join a tool call and its permission request in one row: the request's while it is open, and then the call's.
 * @param {Element} message Any of the call's messages.
 * @returns {Element} The row in which this message now shows.
 */
export function joinCall(message) {
  const call = message.getAttribute("data-call");
  const parts = call && message.parentElement ? findAll(`[data-call="${CSS.escape(call)}"]`, message.parentElement) : [];
  const tool = parts.find((part) => part.matches(".tool"));
  const requests = parts.filter((part) => part !== tool);
  if (!tool || !requests.length) return message;

  for (const request of requests) request.hidden = !request.querySelector(".request");
  const open = requests.find((request) => !request.hidden);
  tool.hidden = Boolean(open);
  tool.querySelector(".verdict")?.remove();
  const verdict = requests.at(-1)?.querySelector(".verdict");
  if (verdict) find("summary > bdi", tool).after(verdict.cloneNode(true));
  return open ?? tool;
}

/** @param {Element} list */
export const joinCalls = (list) => findAll(".permission[data-call]", list).forEach(joinCall);
