/**
 * Brings the page up to date without losing the reader's place: only a `data-region` that has changed is replaced.
 * One with an open dialog or menu waits, as does one with a `data-in-use` element, until that fires `close`.
 */

import { findAll, keepingFocus } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";

/** @param {Element} region */
const signature = (region) => region.outerHTML.replace(/(<time datetime="[^"]*").*?<\/time>/g, "$1");
const shown = new Map(findAll("[data-region]").map((region) => [region.id, signature(region)]));
let latest = 0;

export async function refresh() {
  const mine = ++latest;
  const page = new DOMParser().parseFromString(await request("GET", location.pathname), "text/html");
  if (mine !== latest) return;
  document.title = page.title;
  for (const fresh of findAll("[data-region]", page)) {
    const old = document.getElementById(fresh.id);
    if (!old || shown.get(fresh.id) === signature(fresh)) continue;
    const inUse = old.querySelector("dialog[open], :popover-open, [data-in-use]");
    if (inUse) {
      inUse.addEventListener(inUse.matches("[popover]") ? "toggle" : "close", refresh, { once: true });
      continue;
    }
    shown.set(fresh.id, signature(fresh));
    keepingFocus(old, () => {
      old.replaceWith(document.importNode(fresh, true));
      document.dispatchEvent(new CustomEvent("region-replaced", { detail: fresh.id }));
    });
  }
}
