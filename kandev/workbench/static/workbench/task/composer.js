/**
 * The prompt box. Its draft lasts until the server has confirmed it, over reloads and lost connections.
 *
 * @typedef {import("../queue/state.js").Attachment} Attachment
 * @typedef {{client_queue_id: string, content: string, attachments: {attachment_id: string}[], model?: string,
 *   plan_mode: boolean}} Prompt
 * @typedef {{text: string, files: Attachment[], model: string, plan: boolean, doubtfulId?: string,
 *   unconfirmed?: {incarnation: string, prompt: Prompt}}} Draft
 */

import { announce, announceError, speak } from "../announce.js";
import { find } from "../dom.js";
import { newId, Refusal, request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { acceptFiles, chip } from "./attachments.js";
import { submitsOnEnter } from "./keys.js";

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {{username: string, workspaceId: string, maxFileBytes: number, sent: () => void}} page
 */
export function composer(queue, { username, workspaceId, maxFileBytes, sent }) {
  const form = find("#composer", document, HTMLFormElement);
  const box = find("textarea", form, HTMLTextAreaElement);
  const model = find("#model", form, HTMLSelectElement);
  const plan = find("#plan", form, HTMLInputElement);
  const { session_id: sessionId, session_incarnation_id: incarnation } = queue.identity;

  const key = `kandev.draft.${username}.${sessionId}`;
  /** @type {Draft} */
  const draft = { text: "", files: [], model: "", plan: false, ...JSON.parse(localStorage.getItem(key) ?? "{}") };
  // What was meant for an earlier session of this id is never sent to this one. Its text stays.
  if (draft.unconfirmed?.incarnation !== incarnation) delete draft.unconfirmed;
  /** @type {Set<Promise<void>>} */
  const uploads = new Set();
  let sending = false;
  let sendNext = false;

  function save() {
    draft.text = box.value;
    const blank = !draft.text && !draft.files.length && !draft.model && !draft.plan && !draft.unconfirmed;
    try {
      if (blank) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(draft));
    } catch {
      // Storage is full. The draft is still in the box, and can still be sent.
    }
    box.readOnly = Boolean(draft.unconfirmed) && !sending;
    find("#unconfirmed").hidden = !box.readOnly;
  }

  function drawFiles() {
    const chips = draft.files.map((file) =>
      chip(file.name, () => {
        draft.files = draft.files.filter((other) => other !== file);
        save();
      }),
    );
    find(".chips", form).replaceChildren(...chips);
    find("#uploading").hidden = !uploads.size;
  }

  /** @param {File} file */
  function upload(file) {
    if (file.size > maxFileBytes) {
      const text = gettext("%(name)s is larger than %(size)s MiB.");
      return announce(format(text, { name: file.name, size: maxFileBytes / 2 ** 20 }), { error: true });
    }
    const body = new FormData();
    body.set("workspace_id", workspaceId);
    body.set("file", file);
    const done = request("POST", "/api/attachments", body)
      .then(({ attachment_id }) => {
        draft.files.push({ attachment_id, name: file.name });
        speak(format(gettext("Attached %(name)s"), { name: file.name }));
      })
      .finally(() => {
        uploads.delete(done);
        drawFiles();
        save();
      });
    done.catch(announceError);
    uploads.add(done);
    drawFiles();
  }

  /** @type {(prompt: Prompt, entry: {folded: boolean, position: number}) => void} */
  function confirm(prompt, entry) {
    // What was typed or attached since is the start of the next prompt.
    if (box.value.startsWith(prompt.content)) box.value = box.value.slice(prompt.content.length);
    const gone = new Set(prompt.attachments.map((each) => each.attachment_id));
    draft.files = draft.files.filter((file) => !gone.has(file.attachment_id));
    drawFiles();
    if (entry.folded) announce(format(gettext("Added to #%(number)s"), { number: entry.position }));
    else speak(gettext("Prompt queued"));
    sent();
  }

  /** Send the unconfirmed prompt. Its client_queue_id makes a repeat harmless. */
  async function deliver() {
    if (!draft.unconfirmed || sending) return;
    const { prompt } = draft.unconfirmed;
    sending = true;
    save();
    let confirmed = false;
    try {
      confirm(prompt, await queue.ask("message.queue.add", prompt));
      confirmed = true;
      delete draft.unconfirmed;
    } catch (error) {
      if (!(error instanceof Refusal && error.code === "OFFLINE")) {
        delete draft.unconfirmed;
        // It may have been stored all the same, and then the next try must be known for a repeat.
        if (error instanceof Refusal && error.code === "INTERNAL_ERROR") draft.doubtfulId = prompt.client_queue_id;
        announceError(error);
        queue.refetch();
      }
    }
    const again = confirmed && sendNext;
    sending = sendNext = false;
    save();
    if (again) submit();
  }

  async function submit() {
    // A prompt whose file failed to arrive waits for another look.
    if (uploads.size && (await Promise.allSettled(uploads)).some(({ status }) => status === "rejected")) return;
    if (draft.unconfirmed) return void (sendNext = sending);
    if (!box.value.trim() && !draft.files.length) return;
    const prompt = {
      client_queue_id: draft.doubtfulId ?? newId(),
      content: box.value,
      attachments: draft.files.map(({ attachment_id }) => ({ attachment_id })),
      model: model.value || undefined,
      plan_mode: plan.checked,
    };
    delete draft.doubtfulId;
    draft.unconfirmed = { incarnation, prompt };
    await deliver();
  }

  /** An agent tells its models and modes only once it has started. */
  async function loadOptions() {
    const options = await request("GET", `/api/sessions/${sessionId}/options`).catch(() => undefined);
    if (!options) return;
    /** @type {{id: string, name: string}[]} */
    const models = options.models;
    model.replaceChildren(model.options[0], ...models.map(({ id, name }) => new Option(name, id, false, id === draft.model)));
    model.hidden = !models.length;
    find("#plan-pill").hidden = !options.plan_mode;
    plan.checked = options.plan_mode && draft.plan;
  }

  let state = "";
  queue.addEventListener("change", () => {
    const before = state;
    state = queue.status?.state ?? "";
    if (state !== before && state && (!before || before === "starting" || state === "idle") && !queue.status?.is_shell) loadOptions();
    if (queue.gone && draft.unconfirmed) {
      delete draft.unconfirmed;
      save();
    }
  });
  queue.addEventListener("subscribed", deliver);

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  form.addEventListener("input", ({ target }) => {
    if (target === model) draft.model = model.value;
    if (target === plan) draft.plan = plan.checked;
    save();
  });
  // Tabs share the stored draft, and another may have sent its own since.
  addEventListener("pagehide", () => localStorage.getItem(key) === null && save());
  submitsOnEnter(box);
  acceptFiles(form, find("#talk"), upload);
  box.value ||= draft.text;
  drawFiles();
  save();
  find("#send", form, HTMLButtonElement).disabled = false;
  if (matchMedia("(pointer: fine)").matches) box.focus();

  return {
    /** @param {string} text */
    append(text) {
      box.value += (box.value && "\n\n") + text;
      box.focus();
      save();
    },
  };
}
