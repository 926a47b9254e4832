/** The tree. A folder is fetched when it is opened. */

import { announceError } from "/static/workbench/announce.js";
import { find, findAll, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { whileBusy } from "/static/workbench/submit.js";
import { about, task } from "./place.js";

export const tree = find("#file-tree");
/** @type {Set<string>} */
const opened = new Set();
/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/** @param {Element} holder */
const foldersIn = (holder) => /** @type {HTMLDetailsElement[]} */ (findAll(":scope > ul > li > details", holder));

/**
 * With the open folders in it.
 * @param {Element} holder
 * @param {string} path
 * @returns {Promise<unknown>}
 */
async function fill(holder, path) {
  const html = await request("GET", about(`/tasks/${task}/files/folder`, path));
  if (html !== drawn.get(holder)) drawn.set(holder, (holder.innerHTML = html));
  const open = foldersIn(holder).filter((folder) => (folder.open = opened.has(folder.dataset.folder ?? "")));
  return Promise.all(open.map(fillFolder));
}

/** @param {HTMLElement} folder */
const fillFolder = (folder) => fill(find(":scope > div", folder), folder.dataset.folder ?? "");

export const refreshTree = () => fill(tree, "");

/**
 * Open this folder and those above it. Resolves to its row.
 * @param {string} path
 */
export async function reveal(path) {
  const names = path.split("/").filter(Boolean);
  names.forEach((_name, depth) => opened.add(names.slice(0, depth + 1).join("/")));
  await refreshTree();
  return findAll("details", tree).find((folder) => folder.dataset.folder === names.join("/"))?.querySelector("summary");
}

on(tree, "click", "summary", (row) => {
  const folder = /** @type {HTMLDetailsElement} */ (row.parentElement);
  if (folder.open) return opened.delete(folder.dataset.folder ?? "");
  opened.add(folder.dataset.folder ?? "");
  fillFolder(folder).catch(announceError);
});

on(tree, "click", "#prepare-folder", (button) =>
  whileBusy(button, async () => {
    await request("POST", `/tasks/${task}/changes/restore`).catch(announceError);
    document.dispatchEvent(new Event("files-changed"));
  }),
);
