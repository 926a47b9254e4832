/** Tells a person who is looking elsewhere: through the tab's title, and by a notification if they asked for those. */

import { announce } from "./announce.js";
import { on } from "./dom.js";
import { gettext } from "./i18n.js";

const CHOICE = "kandev.notify";
const title = document.title;
const wanted = () => window.Notification?.permission === "granted" && localStorage.getItem(CHOICE) === "yes";

/** @param {string} text Goes in front of the tab's title. Empty takes it away. */
export function flagTitle(text) {
  document.title = text ? `${text} · ${title}` : title;
}

/** @type {(text: string, about: string) => void} */
export function notify(text, about) {
  if (document.hasFocus() || !wanted()) return;
  // Two tabs that report the same thing share a tag, and so show one notification.
  const options = { body: about, tag: `${text} ${about}`, icon: "/static/workbench/logo.svg" };
  try {
    new Notification(text, options).addEventListener("click", () => window.focus());
  } catch {
    // Android shows notifications only for service workers.
  }
}

const toggle = document.querySelector("#notify");
if (toggle instanceof HTMLInputElement) {
  toggle.checked = wanted();
  on(document, "change", "#notify", async () => {
    const asked = toggle.checked;
    localStorage.setItem(CHOICE, asked ? "yes" : "no");
    if (asked) await window.Notification?.requestPermission();
    toggle.checked = wanted();
    if (asked && !wanted()) announce(gettext("The browser blocks notifications from this site."), { error: true });
  });
}
