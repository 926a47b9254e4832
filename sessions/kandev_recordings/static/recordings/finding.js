/** Find in the open transcript, in any case and with any accents. Nothing is sent to the server. */

import { find, findAll, on } from "/static/workbench/dom.js";
import { format, gettext } from "/static/workbench/i18n.js";

const STROKED = new Map(Object.entries({ ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", ς: "σ", "’": "'" }));
const box = find("#find", document, HTMLInputElement);
/** @type {{text: string, places: [Node, number][]}[] | undefined} */
let passages;
/** @type {Range[]} */
let matches = [];
let at = 0;

/** @param {string} unit */
function fold(unit) {
  const bare = unit.toLowerCase().normalize("NFD").replace(/[\u0300-\u036f]/g, "");
  return STROKED.get(bare) ?? bare.replace(/\s/, " ");
}

/**
 * Its folded text, and where in the page each character of that stands. A match may span sentences.
 * @param {HTMLElement} paragraph
 */
function read(paragraph) {
  /** @type {[Node, number][]} */
  const places = [];
  let text = "";
  for (const child of paragraph.childNodes) {
    const node = child.firstChild ?? child;
    if (!(node instanceof Text) || child instanceof HTMLFormElement) continue;
    for (let offset = 0; offset < node.length; offset++) {
      text += fold(node.data[offset]);
      while (places.length < text.length) places.push([node, offset]);
    }
  }
  return { text, places };
}

function search() {
  const wanted = box.value.trim().replace(/\s+/g, " ").split("").map(fold).join("");
  matches = [];
  for (const { text, places } of wanted ? (passages ??= findAll(".passage > p").map(read)) : []) {
    for (let first = text.indexOf(wanted); first >= 0; first = text.indexOf(wanted, first + wanted.length)) {
      const [range, [node, offset]] = [new Range(), places[first + wanted.length - 1]];
      range.setStart(...places[first]);
      range.setEnd(node, offset + 1);
      matches.push(range);
    }
  }
  find("#finds").hidden = !wanted;
  highlight("found", matches);
}

/**
 * @param {string} name
 * @param {Range[]} ranges
 */
function highlight(name, ranges) {
  if (!CSS.highlights) return;
  const marked = new Highlight();
  for (const range of ranges) marked.add(range);
  CSS.highlights.set(name, marked);
}

/** @param {number} number */
function show(number, reveal = true) {
  at = matches.length && (number + matches.length) % matches.length;
  highlight("reached", matches.slice(at, at + 1));
  const place = format(gettext("%(number)s of %(count)s"), { number: at + 1, count: matches.length });
  find("#finds [role=status]").textContent = matches.length ? place : gettext("No match");
  if (reveal) matches[at]?.startContainer.parentElement?.scrollIntoView({ block: "center" });
}

box.addEventListener("input", () => {
  search();
  show(0);
});
box.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && show(at + (event.shiftKey ? -1 : 1)));
on(document, "click", "[data-finds]", (button) => show(at + Number(button.dataset.finds)));
document.addEventListener("region-replaced", (event) => {
  if (/** @type {CustomEvent} */ (event).detail !== "transcript") return;
  find("#tools").hidden = !document.querySelector(".passage");
  passages = undefined;
  search();
  show(at, false);
});
