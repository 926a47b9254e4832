/**
 * Files on their way into a prompt.
 *
 * @typedef {{name: string, attachment_id?: string, copy_of?: string, arrive?: () => Promise<void>, failed?: boolean}} Upload
 *   `arrive` resolves once the file has its id, and uploads it again after a failure. `copy_of` names a file
 *   of another prompt, which the tray that takes it uploads again.
 * @typedef {{workspaceId: string, maxFileBytes: number}} Destination
 */

import { announce, announceError, speak } from "../announce.js";
import { find, fromTemplate, on } from "../dom.js";
import { download, request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { untilDone } from "../submit.js";

/** The files of one form, shown as its chips. */
export class Tray {
  /** @type {Upload[]} */
  #files = [];
  #form;
  #changed;
  #workspaceId;

  /**
   * @param {HTMLFormElement} form
   * @param {HTMLElement} area Where files may be dropped.
   * @param {Destination} destination
   * @param {() => unknown} [changed] Called when a file of this tray is added, has arrived or is removed.
   */
  constructor(form, area, destination, changed = () => {}) {
    this.#form = form;
    this.#changed = changed;
    this.#workspaceId = destination.workspaceId;
    acceptFiles(form, area, (file) => this.#add(file, destination));
  }

  get files() {
    return this.#files;
  }

  set files(given) {
    const files = (this.#files = given.map((file) => {
      const isToCopy = file.copy_of && !file.attachment_id && !file.arrive;
      return isToCopy ? upload(file, () => download(`/api/attachments/${file.copy_of}`), this.#workspaceId) : file;
    }));
    find(".chips", this.#form).replaceChildren(...files.map((file) => this.#chip(file)));
    for (const file of files) {
      const redraw = () => this.#files === files && this.#change([...files]);
      if (!file.attachment_id && !file.failed) file.arrive?.().then(redraw, redraw);
    }
  }

  /** @param {Upload[]} files */
  #change(files) {
    this.files = files;
    this.#changed();
  }

  /** @type {(file: File, destination: Destination) => void} */
  #add(file, { workspaceId, maxFileBytes }) {
    if (file.size <= maxFileBytes) return this.#change([...this.#files, upload({ name: file.name }, () => file, workspaceId)]);
    const text = gettext("%(name)s is larger than %(size)s MiB.");
    announce(format(text, { name: file.name, size: maxFileBytes / 2 ** 20 }), { error: true });
  }

  /** @param {Upload} file */
  #chip(file) {
    const chip = fromTemplate("#chip");
    const button = find("button", chip);
    chip.dataset.state = file.attachment_id ? "arrived" : file.failed ? "failed" : "uploading";
    find("bdi", chip).textContent = file.name;
    button.ariaLabel = format(gettext("Remove %(name)s"), { name: file.name });
    button.addEventListener("click", () => {
      find("textarea", this.#form).focus();
      this.#change(this.#files.filter((other) => other !== file));
    });
    return chip;
  }
}

/** @type {(file: Upload, content: () => Blob | Promise<Blob>, workspaceId: string) => Upload} */
function upload(file, content, workspaceId) {
  const made = { ...file };
  made.arrive = untilDone(async () => {
    made.failed = false;
    try {
      const body = new FormData();
      body.set("workspace_id", workspaceId);
      body.set("file", await content(), file.name);
      made.attachment_id = (await request("POST", "/api/attachments", body)).attachment_id;
      speak(format(gettext("Attached %(name)s"), { name: file.name }));
    } catch (error) {
      made.failed = true;
      throw error;
    }
  });
  made.arrive().catch(announceError);
  return made;
}

/**
 * Wait for the files' uploads, and return the files as a request names them.
 * @param {Upload[]} files
 */
export async function arrived(files) {
  await Promise.all(files.map((file) => file.arrive?.()));
  return files.map(({ attachment_id }) => ({ attachment_id }));
}

/**
 * Call `take` for each file that is picked, pasted into the form or dropped on the area.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} area
 * @param {(file: File) => unknown} take
 */
function acceptFiles(form, area, take) {
  const picker = find("[type=file]", form, HTMLInputElement);
  on(form, "click", "[data-attach]", () => picker.click());
  picker.addEventListener("change", () => {
    [...(picker.files ?? [])].forEach(take);
    picker.value = "";
  });

  form.addEventListener("paste", (event) => {
    const { files = [], types = [] } = event.clipboardData ?? {};
    // Office programs put a picture of the copied text beside the text itself.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    [...files].forEach(take);
  });

  area.addEventListener("dragleave", () => form.classList.remove("dropping"));
  for (const type of /** @type {const} */ (["dragover", "drop"])) {
    area.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      form.classList.toggle("dropping", type === "dragover");
      if (type === "drop") [...event.dataTransfer.files].forEach(take);
    });
  }
}
