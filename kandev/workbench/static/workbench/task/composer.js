/**
 * The prompt box. Send empties it into the outbox at once, so a prompt is what the box held at the keypress.
 *
 * Just before that, the form fires "taking". A listener with words still to come sets `detail.addition`.
 */

import { find } from "../dom.js";
import { request } from "../http.js";
import { prependText } from "../sending.js";
import { Tray } from "./attachments.js";
import { keepDraft } from "./drafts.js";
import { submitsOnEnter } from "./keys.js";
import { outbox } from "./outbox.js";

/** @typedef {import("./drafts.js").Draft} Draft */

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {{username: string, destination: import("./attachments.js").Destination, sent: () => void}} page
 */
export function composer(queue, { username, destination, sent }) {
  const form = find("#composer", document, HTMLFormElement);
  const box = find("textarea", form, HTMLTextAreaElement);
  const model = find("#model", form, HTMLSelectElement);
  const plan = find("#plan", form, HTMLInputElement);
  const sessionId = queue.identity.session_id;
  const tray = new Tray(form, find("#talk"), destination, () => draft.save());
  // Apart from the controls, which are empty until the agent has said what it offers.
  const chosen = { model: "", plan: false };

  /** @type {() => Draft} */
  const read = () => ({ text: box.value, files: tray.files, ...chosen });

  /** @param {Partial<Draft>} shown */
  function show({ text = "", files = [], ...options }) {
    box.value = text;
    tray.files = files;
    chosen.model = options.model ?? chosen.model;
    chosen.plan = options.plan ?? chosen.plan;
    showChosen();
  }

  function showChosen() {
    model.selectedIndex = Math.max(0, [...model.options].findIndex((option) => option.value === chosen.model));
    plan.checked = chosen.plan && !find("#plan-pill").hidden;
  }

  /** @param {Pick<Draft, "text" | "files">} taken */
  function takeBack({ text, files }) {
    prependText(box, text);
    tray.files = [...files, ...tray.files];
    draft.save();
    box.focus();
  }

  const typedEarly = box.value;
  const draft = keepDraft(`kandev.draft.${username}.${sessionId}`, { read, show });
  const send = outbox(queue, `kandev.outbox.${username}.${sessionId}`, { sent, takeBack });

  /** An agent tells its models and modes only once it has started. */
  async function loadOptions() {
    const options = await request("GET", `/api/sessions/${sessionId}/options`).catch(() => undefined);
    if (!options) return;
    /** @type {{id: string, name: string}[]} */
    const models = options.models;
    model.replaceChildren(model.options[0], ...models.map(({ id, name }) => new Option(name, id)));
    model.hidden = !models.length;
    find("#plan-pill").hidden = !options.plan_mode;
    showChosen();
  }

  let state = "";
  queue.addEventListener("change", () => {
    const before = state;
    state = queue.status?.state ?? "";
    if (state !== before && state && (!before || before === "starting" || state === "idle") && !queue.status?.is_shell) loadOptions();
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    /** @type {{addition?: import("./outbox.js").Addition}} */
    const detail = {};
    form.dispatchEvent(new CustomEvent("taking", { detail }));
    if (!box.value.trim() && !tray.files.length && !detail.addition) return;
    send({ ...read(), model: model.value, plan: plan.checked }, detail.addition);
    draft.sent();
    show({});
    draft.save();
  });
  form.addEventListener("input", ({ target }) => {
    if (target === model) chosen.model = model.value;
    if (target === plan) chosen.plan = plan.checked;
    draft.save();
  });
  submitsOnEnter(box);
  if (typedEarly) box.value = typedEarly;
  find("#send", form, HTMLButtonElement).disabled = false;
  if (matchMedia("(pointer: fine)").matches) box.focus();

  return { takeBack };
}
