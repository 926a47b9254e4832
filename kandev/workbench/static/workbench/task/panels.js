/**
 * The tabs of the task page. A panel is fetched, with its styles and scripts, when it first comes into sight.
 *
 * The address's fragment names the open one, as `#NAME` or `#NAME?QUERY`, so a link or a reload leads to it.
 */

import { element, find, findAll, on } from "../dom.js";
import { request } from "../http.js";
import { gettext } from "../i18n.js";
import { untilDone } from "../submit.js";

const workbench = find("#workbench");
const panels = findAll("[data-panel]");
const tabs = findAll("[data-shows]");
// On a narrow screen, one column shows at a time.
const narrow = matchMedia("(max-width: 1100px)");

/** @param {HTMLLinkElement} link */
const styled = (link) =>
  new Promise((resolve, reject) => {
    link.addEventListener("load", resolve);
    link.addEventListener("error", () => reject(new Error(gettext("The server cannot be reached."))));
    document.head.append(link);
  });

/** @param {HTMLElement} panel */
async function load(panel) {
  panel.replaceChildren(element("div", { className: "empty" }, element("span", { className: "spinner" })));
  const { content } = element("template", { innerHTML: await request("GET", panel.dataset.panel ?? "") });
  const scripts = [...content.querySelectorAll("script[src]")];
  for (const script of scripts) script.remove();
  await Promise.all([...content.querySelectorAll("link")].map(styled));
  // Until its scripts have run, its buttons would be dead.
  panel.inert = true;
  panel.replaceChildren(content);
  /** @type {any} */ (window).htmx?.process(panel);
  try {
    await Promise.all(scripts.map((script) => import(script.getAttribute("src") ?? "")));
  } finally {
    panel.inert = false;
  }
}

const loaders = new Map(panels.map((panel) => [panel, untilDone(() => load(panel))]));

/** @param {HTMLElement} panel */
async function reveal(panel) {
  try {
    await loaders.get(panel)?.();
    panel.dispatchEvent(new Event("shown"));
  } catch (error) {
    // A browser remembers a module that failed to load, so only a new page is sure to help.
    const again = element("button", { className: "button", onclick: () => location.reload() }, gettext("Try again"));
    const why = element("p", {}, /** @type {Error} */ (error).message);
    panel.replaceChildren(element("div", { className: "empty", role: "alert" }, why, again));
  }
}

function draw() {
  const open = /** @type {HTMLElement} */ (panels.find((panel) => !panel.hidden));
  const inSight = narrow.matches && workbench.dataset.showing !== "side" ? workbench.dataset.showing : open.id;
  for (const tab of tabs) tab.ariaPressed = String(tab.dataset.shows === inSight);
  if (inSight === open.id) reveal(open);
}

/** @param {string} name */
function turnTo(name) {
  const isPanel = panels.some((panel) => panel.id === name);
  if (isPanel) for (const panel of panels) panel.hidden = panel.id !== name;
  workbench.dataset.showing = isPanel ? "side" : name;
  draw();
}

/**
 * Open a tab: `tasks`, `talk` or a panel's id.
 * @param {string} name
 */
export function show(name) {
  // On a wide screen these columns are always there, and the address goes on naming the panel.
  if (!narrow.matches && !panels.some((panel) => panel.id === name)) return;
  history.replaceState(null, "", location.pathname + location.search + (name === "talk" ? "" : `#${name}`));
  turnTo(name);
}

/** Move the tabs before what they show, so that the Tab key goes from one to the other. */
const placeTabs = () => find(narrow.matches ? "#tasks" : "#side").before(find(":scope > .tabs", workbench));

function followAddress() {
  const name = location.hash.slice(1).split("?")[0].replace(/^message-.*/, "") || "talk";
  if (tabs.some((tab) => tab.dataset.shows === name)) turnTo(name);
  else draw();
}

on(workbench, "click", "[data-shows]", (tab) => show(tab.dataset.shows ?? ""));
addEventListener("hashchange", followAddress);
narrow.addEventListener("change", () => {
  placeTabs();
  draw();
});

const WIDE = "kandev.wide-panel";
const widen = find("#widen");
widen.ariaPressed = localStorage.getItem(WIDE) ?? "false";
widen.addEventListener("click", () => localStorage.setItem(WIDE, (widen.ariaPressed = String(widen.ariaPressed !== "true"))));

placeTabs();
followAddress();
