/** Turning push on in this browser, and the Test button beside each target. */

import { announce, announceError } from "/static/workbench/announce.js";
import { element, find, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";

const TARGET = "kandev.push-target";
const offer = find("#push");
const button = find("button", offer, HTMLButtonElement);

function browserName() {
  /** @param {Record<string, string>} names */
  const first = (names) => Object.entries(names).find(([mark]) => navigator.userAgent.includes(mark))?.[1];
  const browser = first({ Firefox: "Firefox", Edg: "Edge", Chrome: "Chrome", Safari: "Safari" });
  const system = first({ Android: "Android", iPhone: "iPhone", iPad: "iPad", Mac: "Mac", Windows: "Windows", Linux: "Linux" });
  return [browser, system].filter(Boolean).join(" · ") || gettext("Browser");
}

async function subscribe() {
  await navigator.serviceWorker.register("/service-worker.js");
  const { pushManager } = await navigator.serviceWorker.ready;
  // One that is left over may have expired, or be for another key.
  await (await pushManager.getSubscription())?.unsubscribe();
  return pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: offer.dataset.key });
}

async function turnOn() {
  if ((await Notification.requestPermission()) !== "granted") {
    return announce(gettext("The browser blocks notifications from this site. Allow them in its settings."), { error: true });
  }
  const subscription = await subscribe().catch(() => null);
  if (!subscription) return announce(gettext("The browser cannot reach its push service."), { error: true });
  const { endpoint, keys } = subscription.toJSON();
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const replaces = localStorage.getItem(TARGET);
  const target = await request("POST", "/settings/notifications/browser", { endpoint, ...keys, name: browserName(), timezone, replaces });
  localStorage.setItem(TARGET, target.id);
  // Or an open tab would tell of the same things again.
  localStorage.setItem("kandev.notify", "no");
  location.reload();
}

async function showOffer() {
  const supported = "serviceWorker" in navigator && "PushManager" in window && "Notification" in window;
  const row = document.getElementById(`target-${localStorage.getItem(TARGET)}`);
  if (row) find("[data-here]", row).hidden = false;
  const registration = supported ? await navigator.serviceWorker.getRegistration() : undefined;
  const works = row && !row.dataset.problem && (await registration?.pushManager.getSubscription());
  find("[data-unsupported]", offer).hidden = supported;
  button.hidden = !supported;
  offer.hidden = Boolean(works);
}

button.addEventListener("click", async () => {
  button.disabled = true;
  await turnOn().catch(announceError);
  button.disabled = false;
});

on(document, "click", "[data-tests]", async (test) => {
  if (test.ariaDisabled) return;
  const output = find("output", test.closest("li") ?? document);
  /** @type {(tone: string, text: string) => void} */
  const show = (tone, text) => output.replaceChildren(element("span", { className: `notice ${tone}` }, text));
  test.ariaDisabled = "true";
  show("", gettext("Sending…"));
  const result = await request("POST", test.dataset.tests ?? "").catch((error) => ({ error: error.message }));
  test.ariaDisabled = null;
  if (result.ok) test.closest("li")?.querySelector(".badge.danger")?.remove();
  show(result.ok ? "ok" : "danger", result.error ?? gettext("The service took the message."));
});

showOffer();
