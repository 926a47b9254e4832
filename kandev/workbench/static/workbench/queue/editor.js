/** Editing a waiting entry in its row. */

import { announce, announceError, speak } from "../announce.js";
import { find } from "../dom.js";
import { gettext } from "../i18n.js";
import { chip } from "../task/attachments.js";
import { submitsOnEnter } from "../task/keys.js";

/** @typedef {import("./state.js").Entry} Entry */

/**
 * @param {import("./client.js").QueueClient} queue
 * @param {HTMLElement} row
 * @param {(text: string) => void} rescue Takes the edited text if it cannot be saved.
 */
export async function edit(queue, row, rescue) {
  const id = row.dataset.id;
  const listed = () => queue.status?.entries.find((entry) => entry.id === id);
  /** @returns {Promise<Entry | undefined>} */
  const inFull = async () => (listed()?.truncated ? queue.ask("message.queue.get", { entry_id: id }) : listed());

  const original = await inFull();
  if (!original || row.querySelector("form")) return;
  const template = find("#entry-editor", document, HTMLTemplateElement);
  const form = /** @type {HTMLFormElement} */ (find("form", template.content).cloneNode(true));
  const box = find("textarea", form, HTMLTextAreaElement);
  /** @type {Set<string>} */
  const dropped = new Set();
  let saved = false;
  let saving = false;

  function close() {
    queue.removeEventListener("change", watch);
    removeEventListener("pagehide", leave);
    const hadFocus = form.contains(document.activeElement);
    form.remove();
    if (hadFocus) find("[popovertarget]", row).focus();
  }

  function watch() {
    if (listed() || saving) return;
    close();
    rescue(box.value);
    announce(gettext("That prompt left the queue while you were editing it. Your text is in the composer."));
  }

  function leave() {
    close();
    if (box.value !== box.defaultValue) rescue(box.value);
  }

  /** @param {Entry} before */
  async function save(before) {
    const now = (await inFull()) ?? before;
    // Neither another edit nor a prompt that was folded in meanwhile may be written over.
    if (!now.content.startsWith(before.content)) {
      close();
      rescue(box.value);
      return announce(gettext("That prompt was changed while you were editing it. Your text is in the composer."));
    }
    const folded = now.content.slice(before.content.length);
    const kept = now.attachments.filter((each) => !dropped.has(each.attachment_id));
    const attachments = dropped.size ? kept.map(({ attachment_id }) => ({ attachment_id })) : undefined;
    const update = { entry_id: id, content: box.value + folded, attachments, if_content: now.content };
    saved = Boolean(await queue.mutate("update", update));
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (saving) return;
    saving = true;
    await save(original)
      // A refusal ends with a refetch, so the second try knows of the fold.
      .catch((error) => (error.code === "queue_changed" ? save(original) : Promise.reject(error)))
      .catch((error) => listed() && announceError(error));
    saving = false;
    if (!saved) return form.parentNode && watch();
    close();
    speak(gettext("Saved"));
  });
  form.addEventListener("reset", close);
  form.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && close());
  submitsOnEnter(box);
  queue.addEventListener("change", watch);
  addEventListener("pagehide", leave);

  box.defaultValue = original.content;
  find(".chips", form).append(...original.attachments.map((each) => chip(each.name, () => dropped.add(each.attachment_id))));
  row.append(form);
  box.focus();
  form.scrollIntoView({ block: "nearest" });
}
