/**
 * Editing a waiting entry in its row. Whatever happens to the entry meanwhile, the text and the focus stay where they
 * are, and nothing is saved or sent until the person has seen it.
 */

import { announce, announceError, speak } from "../announce.js";
import { find, findAll, fromTemplate, on } from "../dom.js";
import { gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { arrived, Tray } from "../task/attachments.js";
import { submitsOnEnter } from "../task/keys.js";

/**
 * @typedef {import("./state.js").Entry} Entry
 * @typedef {{destination: import("../task/attachments.js").Destination,
 *   rescue: (draft: {text: string, files: import("../task/attachments.js").Upload[]}) => void}} Page
 *   `rescue` takes what cannot be saved.
 */

/** Find the box of an unsaved edit, if there is one. */
export const unsavedEdit = () => findAll(".editor[data-changed]:not([data-state=left]) textarea").at(0);

/**
 * @param {import("./client.js").QueueClient} queue
 * @param {HTMLElement} row
 * @param {Page} page
 */
export async function edit(queue, row, { destination, rescue }) {
  const id = row.dataset.id ?? "";
  const original = await queue.entry(id);
  if (!original || row.querySelector("form")) return;

  const form = /** @type {HTMLFormElement} */ (fromTemplate("#entry-editor"));
  const box = find("textarea", form, HTMLTextAreaElement);
  const tray = new Tray(form, form, destination, noteChanges);
  const open = new AbortController();
  /** The version that the edit would replace, and the latest that is known. */
  let [base, latest] = [original, /** @type {Entry | undefined} */ (original)];

  const newFiles = () => tray.files.filter((file) => file.arrive);
  /** @type {(files: {attachment_id?: string}[], file: {attachment_id?: string}) => boolean} */
  const has = (files, file) => files.some((other) => other.attachment_id === file.attachment_id);
  const droppedFiles = () => base.attachments.filter((file) => !has(tray.files, file));
  const filesChanged = () => newFiles().length + droppedFiles().length > 0;

  function noteChanges() {
    form.toggleAttribute("data-changed", box.value !== base.content.replace(/\r\n?/g, "\n") || filesChanged());
  }

  function draw() {
    const state = !latest ? "left" : latest.revision === base.revision ? "editing" : "conflict";
    if (state !== form.dataset.state) requestAnimationFrame(() => form.scrollIntoView({ block: "nearest" }));
    form.dataset.state = state;
    for (const each of findAll("[data-when]", form)) each.hidden = each.dataset.when !== state;
    if (!latest || state !== "conflict") return;
    find(".theirs", form).textContent = [latest.content, ...latest.attachments.map((file) => file.name)].join("\n");
    find("[data-choice=both]", form).hidden = !latest.content.startsWith(base.content);
  }

  async function look() {
    const found = await queue.entry(id).catch(() => latest);
    if (form.ariaBusy) return;
    latest = found;
    draw();
  }

  /** @param {Entry} entry Go on from this version, with the files that the person added or removed. */
  function rebase(entry) {
    const dropped = droppedFiles();
    tray.files = [...entry.attachments.filter((file) => !has(dropped, file)), ...newFiles()];
    base = entry;
    noteChanges();
    draw();
  }

  function close() {
    open.abort();
    const hadFocus = form.contains(document.activeElement);
    form.remove();
    if (!queue.listed(id)) row.remove();
    if (hadFocus) (row.isConnected ? find("[popovertarget]", row) : find("#queue")).focus();
  }

  function moveToComposer() {
    close();
    // A file belongs to one prompt, so those of the entry go along as copies.
    rescue({ text: box.value, files: tray.files.map((file) => (file.arrive ? file : { name: file.name, copy_of: file.attachment_id })) });
  }

  async function save() {
    const update = { entry_id: id, content: box.value, shown: { entries: [{ id, revision: base.revision }] } };
    const attachments = filesChanged() ? await arrived(tray.files) : undefined;
    if (open.signal.aborted || !(await queue.mutate("update", { ...update, attachments }))) return;
    close();
    speak(gettext("Saved"));
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.dataset.state !== "editing") return;
    const error = await whileBusy(form, save).catch((refusal) => refusal);
    await look();
    if (error && form.dataset.state === "editing") announceError(error);
  });
  on(form, "click", "[data-choice]", ({ dataset: { choice } }) => {
    if (choice === "composer") return moveToComposer();
    if (!latest) return;
    if (choice === "theirs") box.value = latest.content;
    if (choice === "both") box.value += latest.content.slice(base.content.length);
    rebase(latest);
    box.focus();
    if (choice === "mine") form.requestSubmit();
  });
  form.addEventListener("input", noteChanges);
  form.addEventListener("reset", close);
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    event.preventDefault();
    // Escape is too easily pressed to cost an edit.
    if (form.matches("[data-changed]")) announce(gettext("Save or cancel your edit first."));
    else close();
  });
  submitsOnEnter(box);
  queue.addEventListener("change", look, { signal: open.signal });
  addEventListener("pagehide", () => form.matches("[data-changed]") && moveToComposer(), { signal: open.signal });

  box.value = original.content;
  tray.files = original.attachments;
  draw();
  row.append(form);
  box.focus();
}
