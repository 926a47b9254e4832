/** What the Files tab shows is in the address, as `#files?path=PATH&lines=FIRST-LAST`. */

import { find } from "/static/workbench/dom.js";

export const { task } = find("#file-tree").dataset;

/**
 * @param {string} path
 * @param {string} [lines]
 */
export const addressOf = (path, lines) => `#files?path=${encodeURIComponent(path).replaceAll("%2F", "/")}${lines ? `&lines=${lines}` : ""}`;

/** Nothing, if the address names only the tab. */
export function placeInAddress() {
  const query = new URLSearchParams(location.hash.replace(/^#files\?|.*/, ""));
  const path = query.get("path");
  return path === null ? undefined : { path, lines: query.get("lines") ?? "" };
}

/**
 * @param {string} route
 * @param {string} path
 */
export const about = (route, path) => `${route}?${new URLSearchParams({ path })}`;
