/** Uploads dropped or chosen files, one after another. Choosing a file again resumes where it stopped. */

import { speak } from "/static/workbench/announce.js";
import { find } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";
import { choices } from "./choices.js";
import { patiently, sendRest } from "./pieces.js";
import { timeZone } from "./zone.js";

const list = find("#uploads");
const input = find("#files", document, HTMLInputElement);
const percent = new Intl.NumberFormat(document.documentElement.lang, { style: "percent" });
let line = Promise.resolve();
let unfinished = 0;

/** @param {File} file */
const keyOf = (file) => `upload:${file.name}:${file.size}:${file.lastModified}`;

/** @param {File} file */
async function begin(file) {
  const known = localStorage.getItem(keyOf(file));
  const earlier = known && (await request("GET", `/api/uploads/${known}`).catch(() => null));
  const upload = earlier || (await request("POST", "/api/uploads", { name: file.name, size: file.size }));
  localStorage.setItem(keyOf(file), upload.id);
  return upload;
}

/**
 * Resolves to the new session's address.
 * @param {File} file
 * @param {HTMLElement} row
 * @param {AbortSignal} signal
 */
async function send(file, row, signal) {
  const [bar, note] = [find("progress", row, HTMLProgressElement), find(".meta", row)];
  const onWait = (advice = "") => (note.textContent = advice || gettext("Waiting for the server…"));
  const onProgress = (/** @type {number} */ sent) => {
    bar.value = sent / file.size;
    note.textContent = format(gettext("%(share)s uploaded"), { share: percent.format(bar.value) });
  };
  const { id, received } = await patiently(() => begin(file), { onWait, signal });
  try {
    await sendRest((offset) => `/api/uploads/${id}?offset=${offset}`, file, received, { onProgress, onWait, signal });
    signal.throwIfAborted();
    find("button", row).hidden = true;
    bar.removeAttribute("value");
    note.textContent = gettext("Reading the file…");
    const body = { upload_id: id, time_zone: timeZone, ...choices() };
    return `/sessions/${(await patiently(() => request("POST", "/api/sessions/import", body), { onWait })).id}`;
  } finally {
    if (signal.aborted) await request("DELETE", `/api/uploads/${id}`);
    // What was sent before a failure is worth coming back to.
    if (signal.aborted || find("button", row).hidden) localStorage.removeItem(keyOf(file));
  }
}

/** @param {File} file */
function add(file) {
  const row = find("li", /** @type {DocumentFragment} */ (find("#upload", document, HTMLTemplateElement).content.cloneNode(true)));
  const [bar, note, cancel] = [find("progress", row), find(".meta", row), new AbortController()];
  find(".title", row).textContent = bar.ariaLabel = file.name;
  find("button", row).addEventListener("click", () => {
    cancel.abort();
    row.remove();
    list.hidden = !list.children.length;
  });
  list.append(row);
  list.hidden = false;
  unfinished += 1;
  line = line.then(async () => {
    const address = await send(file, row, cancel.signal).catch((error) => {
      Object.assign(note, { className: "errorlist", role: "alert", textContent: error.message });
    });
    unfinished -= 1;
    bar.hidden = find("button", row).hidden = true;
    if (!address) return;
    Object.assign(find("a", row), { href: address, hidden: false });
    speak((note.textContent = gettext("Added")));
    if (list.children.length === 1 && find("#running").hidden) location.assign(address);
  });
}

find("#choose").addEventListener("click", () => input.click());
input.addEventListener("change", () => {
  [...(input.files ?? [])].forEach(add);
  input.value = "";
});
for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    find("#drop").classList.toggle("over", type === "dragover");
    if (type === "drop") [...(event.dataTransfer?.files ?? [])].forEach(add);
  });
}
addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
