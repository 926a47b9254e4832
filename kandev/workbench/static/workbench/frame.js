/** What every page's markup can ask for: menus, dialogs, confirmations, copying, local times and htmx. */

import { announce, announceError } from "./announce.js";
import { confirmed } from "./confirm.js";
import { find, findAll, on } from "./dom.js";
import { markBusy } from "./forms.js";
import { csrfToken, offline, refusalIn } from "./http.js";
import { gettext } from "./i18n.js";
import "./palette.js";

// Menus

const MARGIN = 8;

/** @param {HTMLElement} menu */
function place(menu) {
  const button = find(`[popovertarget="${menu.id}"]`).getBoundingClientRect();
  const below = button.bottom + 4;
  const top = below + menu.offsetHeight + MARGIN > innerHeight ? button.top - 4 - menu.offsetHeight : below;
  menu.style.top = `${Math.max(MARGIN, top)}px`;
  menu.style.left = `${Math.max(MARGIN, button.right - menu.offsetWidth)}px`;
}

document.addEventListener(
  "beforetoggle",
  ({ target }) => {
    // The next frame is the first in which the menu has a size, and it has not been painted yet.
    if (target instanceof HTMLElement && target.matches(".menu")) {
      requestAnimationFrame(() => target.matches(":popover-open") && place(target));
    }
  },
  true,
);
on(document, "click", ".menu :is(a, button)", (item) => /** @type {HTMLElement} */ (item.closest(".menu")).hidePopover());
document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const menu = step && document.querySelector(".menu:popover-open");
  if (!menu) return;
  event.preventDefault();
  const items = findAll("a, button:enabled", menu).filter((item) => item.offsetParent);
  const at = items.findIndex((item) => item === document.activeElement);
  items.at(at < 0 ? Math.min(step, 0) : (at + step) % items.length)?.focus();
});

// Dialogs and confirmations

on(document, "click", "[data-opens]", (button) => find(`#${button.dataset.opens}`, document, HTMLDialogElement).showModal());
on(document, "click", "[data-closes]", (button) => button.closest("dialog")?.close());
on(document, "submit", "form[data-confirm]", async (form, event) => {
  event.preventDefault();
  if (!form.ariaBusy && (await confirmed(form.dataset.confirm ?? "", event.submitter?.textContent?.trim()))) {
    markBusy(form);
    HTMLFormElement.prototype.submit.call(form);
  }
});

// Without an id, a button copies the element that follows it.
on(document, "click", "[data-copies]", async (button) => {
  const source = button.dataset.copies ? find(`#${button.dataset.copies}`) : (button.nextElementSibling ?? button);
  // Selected too, because a page served over plain HTTP has no clipboard.
  getSelection()?.selectAllChildren(source);
  const text = source.textContent?.trimEnd() ?? "";
  if (navigator.clipboard) await navigator.clipboard.writeText(text).then(() => announce(gettext("Copied")), announceError);
  else if (document.execCommand("copy")) announce(gettext("Copied"));
});

// Times

const dayAndTime = new Intl.DateTimeFormat(document.documentElement.lang, { dateStyle: "medium", timeStyle: "short" });
const timeAlone = new Intl.DateTimeFormat(document.documentElement.lang, { timeStyle: "short" });

function localizeTimes() {
  for (const time of findAll("time[data-local]")) {
    const moment = new Date(time.getAttribute("datetime") ?? "");
    const today = moment.toDateString() === new Date().toDateString();
    time.title = dayAndTime.format(moment);
    time.textContent = today ? timeAlone.format(moment) : time.title;
    delete time.dataset.local;
  }
}

localizeTimes();
new MutationObserver(localizeTimes).observe(document.body, { childList: true, subtree: true });

// htmx

/** @type {(name: string, listener: (detail: any, event: Event) => unknown) => void} */
const onHtmx = (name, listener) =>
  document.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail, event));

onHtmx("htmx:configRequest", ({ headers }) => (headers["X-CSRFToken"] = csrfToken()));
onHtmx("htmx:responseError", ({ xhr }) => {
  if (xhr.status === 401) location.reload();
  else announceError(refusalIn(xhr.responseText));
});
onHtmx("htmx:sendError", ({ requestConfig }) => requestConfig.verb !== "get" && announceError(offline()));
onHtmx("htmx:confirm", async ({ question, issueRequest, elt }, event) => {
  if (!question) return;
  event.preventDefault();
  if (await confirmed(question, elt.matches("button") ? elt.textContent.trim() : "")) issueRequest(true);
});
// Sent by a view: `trigger_client_event(response, "announce", {"text": …})`.
onHtmx("announce", ({ text }) => announce(text));
