import { flagTitle, notify } from "./alerts.js";
import { findAll } from "./dom.js";
import { gettext } from "./i18n.js";
import "./live.js";

/** @param {string} selector */
const rows = (selector) => new Map(findAll(selector).map((row) => [row.dataset.key, row]));
/** @type {(row: HTMLElement, selector: string) => string} */
const textOf = (row, selector) => row.querySelector(selector)?.textContent?.trim() ?? "";

let needs = rows("#needs li");
let running = rows("#running li");

function report() {
  const [neededBefore, ranBefore] = [needs, running];
  [needs, running] = [rows("#needs li"), rows("#running li")];
  const fresh = [...needs].filter(([key]) => !neededBefore.has(key));
  const ended = [...ranBefore].filter(([key]) => !running.has(key) && !needs.has(key));
  for (const [, row] of fresh) notify(textOf(row, ".badge"), textOf(row, ".title"));
  for (const [, row] of ended) notify(gettext("Finished"), textOf(row, ".title"));
  if (needs.size) flagTitle(`(${needs.size})`);
  else flagTitle(ended.length && !document.hasFocus() ? gettext("Finished") : "");
}

report();
document.addEventListener("refreshed", report);
addEventListener("focus", report);
