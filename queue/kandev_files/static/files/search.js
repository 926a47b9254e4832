/** Find a file. Its matches cover the rest of the tab while the box has text. */

import { element, find, findAll, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";
import { coalesced } from "/static/workbench/live.js";
import { addressOf, task } from "./place.js";

const box = find("#file-search", document, HTMLInputElement);
const panel = find("#files");
const matches = find("#file-matches");
const [list, note] = [find("ul", matches), find("p", matches)];
let [answered, opensFirst] = ["", false];

/** @param {string} path */
function row(path) {
  const cut = path.lastIndexOf("/");
  const name = element("bdi", { className: "truncate" }, path.slice(cut + 1));
  const folder = element("bdi", { className: "truncate meta" }, path.slice(0, Math.max(0, cut)));
  return element("li", {}, element("a", { href: addressOf(path), title: path }, name, " ", folder));
}

/** @param {string} q */
async function lookFor(q) {
  try {
    const { paths, more } = await request("GET", `/api/tasks/${task}/files/search?${new URLSearchParams({ q, limit: "50" })}`);
    if (more) return { paths, said: gettext("There are more. Type more of the name.") };
    return { paths, said: paths.length ? "" : gettext("No file has this name. Those that git ignores are only in the tree.") };
  } catch (error) {
    return { paths: [], said: /** @type {Error} */ (error).message };
  }
}

const search = coalesced(async () => {
  const asked = box.value;
  if (!asked.trim()) return endSearch(asked);
  const { paths, said } = await lookFor(asked);
  if (!box.value) return;
  list.replaceChildren(...paths.map(row));
  [note.textContent, matches.hidden, answered] = [said, false, asked];
  if (opensFirst) openFirst();
}, 30);

/** Enter may come before the matches for what was typed. */
function openFirst() {
  opensFirst = answered !== box.value;
  if (!opensFirst) list.querySelector("a")?.click();
}

export function endSearch(text = "") {
  [box.value, answered, opensFirst, matches.hidden] = [text, "", false, true];
}

box.addEventListener("input", () => {
  opensFirst = false;
  search();
});
box.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && box.value.trim() && openFirst());
on(matches, "click", "a", () => endSearch());

// The arrow keys go through the box and the rows under it.
on(panel, "keydown", "#file-search, .tree :is(a, summary)", (from, event) => {
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || event.isComposing) return;
  const rows = [box, ...findAll(".tree :is(a, summary)", panel).filter((each) => each.checkVisibility())];
  event.preventDefault();
  rows[rows.indexOf(from) + by]?.focus();
});
