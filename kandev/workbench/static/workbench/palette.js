/** The palette: Ctrl+K finds tasks, commands, conversations and changed paths. Its dialog is made when first opened. */

import { element, find, findAll, fromTemplate, on } from "./dom.js";
import { request } from "./http.js";
import { gettext } from "./i18n.js";
import { isComposing } from "./task/keys.js";

const TYPING_MS = 80;

/** @param {string} text */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/**
 * Offer the items of the open task's menu. Each option presses its item, so it asks and refuses as that does.
 * @param {string} typed
 */
function ownCommands(typed) {
  const words = folded(typed).split(/\s+/);
  const items = () => findAll("#task-menu :is(a, button)");
  const labels = items().map((item) => item.textContent ?? "");
  return labels.filter((label) => words.every((word) => folded(label).includes(word))).map((label) => {
    // Found again at the press, since the menu is redrawn as the task changes.
    const item = () => items().find((each) => each.textContent === label);
    const icon = item()?.querySelector(".icon")?.cloneNode(true) ?? "";
    return element("div", { role: "option", onclick: () => item()?.click() }, icon, label.trim());
  });
}

function createPalette() {
  const dialog = /** @type {HTMLDialogElement} */ (fromTemplate("#palette-template"));
  find("main").append(dialog);
  const box = find("input", dialog, HTMLInputElement);
  const [list, status] = [find("[role=listbox]", dialog), find("[role=status]", dialog)];
  const options = () => findAll("[role=option]", list);
  const chosen = () => options().findIndex((option) => option.ariaSelected === "true");
  /** @type {string | undefined} What the list answers. */
  let shown;
  let timer = 0;
  let asks = 0;

  /** @param {number} index */
  function choose(index) {
    options().forEach((option, at) => Object.assign(option, { id: `palette-${at}`, ariaSelected: String(at === index), tabIndex: -1 }));
    box.setAttribute("aria-activedescendant", options()[index]?.id ?? "");
  }

  /** Resolves to whether the list now answers what is typed. */
  async function search() {
    clearTimeout(timer);
    const [typed, ask] = [box.value, ++asks];
    const query = new URLSearchParams({ q: typed, workspace: dialog.dataset.workspace ?? "" });
    const answer = await request("GET", `${dialog.dataset.url}?${query}`).catch((error) => error);
    if (ask !== asks || typed !== box.value) return false;
    const failed = answer instanceof Error;
    list.innerHTML = failed ? "" : answer;
    const own = typed.trim() ? ownCommands(typed) : [];
    const group = element("div", { role: "group", ariaLabel: list.dataset.own }, ...own);
    // After the tasks, so that Enter on a title's word never archives or deletes.
    if (own.length) list.insertBefore(group, list.querySelector("[role=group]:not([data-tasks])"));
    const note = list.querySelector(":scope > p");
    note?.remove();
    status.textContent = failed ? answer.message : (note?.textContent ?? (options().length ? "" : gettext("Nothing matches")));
    list.hidden = !options().length;
    box.ariaExpanded = String(!list.hidden);
    list.scrollTop = 0;
    choose(0);
    shown = failed ? undefined : typed;
    return !failed;
  }

  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS);
  });
  dialog.addEventListener("keydown", async (event) => {
    if (isComposing(event) || (event.target !== box && event.target !== list)) return;
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) {
      event.preventDefault();
      choose((chosen() + by + options().length) % options().length);
      options()[chosen()]?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter") {
      event.preventDefault();
      // A quick typist's Enter is meant for the answer that is on its way. An action must be seen first.
      if (shown === box.value) options()[chosen()]?.click();
      else if ((await search()) && dialog.open && options()[0]?.matches("a")) options()[0].click();
    }
  });
  on(list, "pointermove", "[role=option]", (option) => choose(options().indexOf(option)));
  // Before an option's own action, which may open another dialog.
  dialog.addEventListener(
    "click",
    ({ target }) => (target === dialog || /** @type {Element} */ (target).closest("[role=option]")) && dialog.close(),
    true,
  );

  return () => {
    if (dialog.open) return dialog.close();
    dialog.showModal();
    box.select();
    shown = undefined;
    search();
  };
}

const opener = document.getElementById("open-palette");
if (opener) {
  /** @type {(() => void) | undefined} */
  let toggle;
  opener.addEventListener("click", () => (toggle ??= createPalette())());
  if (/Mac|iP/.test(navigator.platform)) find("kbd", opener).textContent = "⌘K";
  document.addEventListener("keydown", (event) => {
    if (event.key?.toLowerCase() !== "k" || !(event.ctrlKey || event.metaKey) || event.shiftKey || event.altKey) return;
    // Another dialog may hold unsent text, which leaving the page would lose.
    if (document.querySelector("dialog[open]:not(.palette)")) return;
    event.preventDefault();
    (toggle ??= createPalette())();
  });
}
