/** Offers the .env files of the folder that the workspace's form names, each as a button that adds it to the list. */

import { element, find } from "./dom.js";
import { request } from "./http.js";
import { format, gettext } from "./i18n.js";

const folder = find("[name=path]", document, HTMLInputElement);
const list = find("[name=copy_files]", document, HTMLTextAreaElement);
const offers = find("#env-files");
/** @type {string[]} */
let seen = [];
let timer = 0;

const listed = () => list.value.split("\n").map((line) => line.trim()).filter(Boolean);

/** @param {string} name */
function offer(name) {
  const button = element("button", { type: "button", className: "button small" }, format(gettext("Copy %(file)s"), { file: name }));
  // It stays in its place, or a double click would add the next one too.
  button.disabled = listed().includes(name);
  button.addEventListener("click", () => {
    list.value = [...listed(), name].join("\n");
    list.focus();
    draw();
  });
  return button;
}

function draw() {
  offers.replaceChildren(...seen.map(offer));
}

async function look() {
  const path = folder.value;
  // Only a hint, so a failure says nothing.
  const { files } = await request("GET", `${offers.dataset.url}?${new URLSearchParams({ path })}`).catch(() => ({ files: [] }));
  if (path !== folder.value) return;
  seen = files;
  draw();
}

folder.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(look, 300);
});
list.addEventListener("input", draw);
if (folder.value) look();
