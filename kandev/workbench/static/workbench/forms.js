/** Rules for every form and button, also outside the frame: a double click acts once, and Cancel drops a draft. */

import { findAll, on } from "./dom.js";
import "./saved_forms.js";

// Double clicks

let typed = false;
for (const type of ["input", "keydown"]) addEventListener(type, () => (typed = true), true);
addEventListener(
  "click",
  (event) => {
    // The second click would act again, or on whatever the first one has put under the pointer.
    const control = event.target instanceof Element && event.target.closest("button, a, label:has([role=switch][data-does])");
    if (event.detail > 1 && !typed && control && !control.closest("[data-repeats]")) {
      event.preventDefault();
      event.stopPropagation();
    }
    typed = false;
  },
  true,
);

// Posted forms

// Nothing tells a page that its loading was stopped, and then the form has to work again.
const BUSY_FOR = 15_000;

/** @param {HTMLElement} form */
export function markBusy(form) {
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), BUSY_FOR);
}

// On the window, so that this runs after any script that sends the form itself.
addEventListener("submit", (event) => {
  const form = /** @type {HTMLElement} */ (event.target);
  if (event.defaultPrevented || !form.matches("[method=post]")) return;
  if (form.ariaBusy) event.preventDefault();
  else markBusy(form);
});
addEventListener("pageshow", ({ persisted }) => persisted && findAll("form").forEach((form) => (form.ariaBusy = null)));

on(document, "keydown", "form.form textarea", (box, event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.defaultPrevented) return;
  box.closest("form")?.requestSubmit();
});

// Signing in changes the token, which retires the forms of other tabs. Signing in and out are not tied to an account.
on(document, "submit", "form[data-any-account]", (form) => {
  const token = document.cookie.match(/(?:^|; )kandev_csrf=(\w+)/)?.[1];
  if (token) form.querySelector("[name=csrfmiddlewaretoken]")?.setAttribute("value", token);
});

// Drafts and dialogs

/** @param {HTMLFormElement} form */
const draftKey = (form) => `kandev.draft.${form.action}`;

/** @param {HTMLFormElement} form A script that sends it calls this once the server has taken it. */
export const discardDraft = (form) => sessionStorage.removeItem(draftKey(form));

for (const box of document.querySelectorAll("textarea")) {
  const { form } = box;
  if (!form || !box.matches("[data-draft]")) continue;
  const key = draftKey(form);
  const restore = () => (box.value = sessionStorage.getItem(key) ?? box.value);
  restore();
  box.addEventListener("input", () => sessionStorage.setItem(key, box.value));
  addEventListener("submit", (event) => event.target === form && !event.defaultPrevented && discardDraft(form));
  on(form, "click", "[data-closes]", () => discardDraft(form));
  box.closest("dialog")?.addEventListener("close", restore);
}

/** @type {WeakSet<EventTarget>} */
const escaped = new WeakSet();
document.addEventListener("cancel", ({ target }) => target && escaped.add(target), true);
document.addEventListener(
  "close",
  ({ target }) => {
    if (!(target instanceof HTMLDialogElement) || target.open) return;
    // Escape is too easily pressed to cost a long text. Cancel drops it.
    const kept = escaped.delete(target) ? [...target.querySelectorAll("textarea")].map((box) => ({ box, text: box.value })) : [];
    for (const form of target.querySelectorAll("form")) form.reset();
    for (const { box, text } of kept) box.value = text;
    for (const problem of findAll(".errorlist[role=alert]", target)) problem.hidden = true;
  },
  true,
);
