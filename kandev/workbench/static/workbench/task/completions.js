/**
 * The list above the prompt box: commands and saved prompts after a slash, and files after an at sign.
 *
 * @typedef {{name: string, note?: string, badge?: string, text: string}} Completion `text` replaces what was typed.
 * @typedef {{sign: string, query: string, start: number}} Token
 * @typedef {(token: Token, isNew: boolean, again: () => void) => Promise<Completion[]>} Search It calls `again` if it
 *   learns more after it has answered.
 */

import { speak } from "../announce.js";
import { element, find, on } from "../dom.js";
import { format, ngettext } from "../i18n.js";
import { isComposing, replaceText } from "./keys.js";

// A slash only at the start of a line, since elsewhere it is mostly a path. Chinese puts no space before an at sign.
const TOKEN = /(?:^\/|(?<![\w@./-])@)[^\s@]{0,200}$/;

/**
 * Find what is being typed at the caret.
 * @param {HTMLTextAreaElement} box
 * @returns {Token | undefined}
 */
function tokenIn({ value, selectionStart, selectionEnd }) {
  const line = value.slice(value.lastIndexOf("\n", selectionEnd - 1) + 1, selectionEnd);
  const typed = selectionStart === selectionEnd && TOKEN.exec(line)?.[0];
  return typed ? { sign: typed[0], query: typed.slice(1), start: selectionEnd - typed.length } : undefined;
}

/**
 * Add the completion list to a box. Call this before anything else listens to the box's keys.
 * @param {HTMLTextAreaElement} box
 * @param {Search} search
 */
export function completions(box, search) {
  const list = find("#completions");
  /** @type {Completion[]} */
  let shown = [];
  /** @type {Token | undefined} The one that the list is for, or soon will be. */
  let token;
  /** @type {Promise<void> | undefined} */
  let searching;
  let active = 0;
  let dismissedAt = -1;

  /** @param {Completion[]} found */
  function show(found) {
    if (found.length && found.length !== shown.length) {
      speak(format(ngettext("%(count)s suggestion", "%(count)s suggestions", found.length), { count: found.length }));
    }
    shown = found;
    list.hidden = !found.length;
    list.replaceChildren(...found.map(row));
    activate(0);
  }

  /** @type {(completion: Completion, index: number) => HTMLElement} */
  function row({ name, note, badge }, index) {
    const made = element("li", { id: `completion-${index}`, role: "option" }, element("bdi", {}, name));
    if (note) made.append(element("span", { className: "meta grow truncate" }, note));
    if (badge) made.append(element("span", { className: "badge" }, badge));
    return made;
  }

  /** @param {number} index */
  function activate(index) {
    active = index;
    [...list.children].forEach((each, place) => (each.ariaSelected = String(place === index)));
    list.children[index]?.scrollIntoView({ block: "nearest" });
    if (shown.length) box.setAttribute("aria-activedescendant", `completion-${index}`);
    else box.removeAttribute("aria-activedescendant");
  }

  function close() {
    token = searching = undefined;
    show([]);
  }

  function update() {
    const [before, now] = [token, tokenIn(box)];
    if (now?.start !== dismissedAt) dismissedAt = -1;
    if (!now || dismissedAt >= 0) return close();
    const isNew = now.start !== before?.start || now.sign !== before.sign;
    if (!isNew && now.query === before?.query) return;
    if (isNew) show([]);
    look(now, isNew);
  }

  /** @type {(now: Token, isNew: boolean) => void} */
  function look(now, isNew) {
    token = now;
    searching = search(now, isNew, () => token && look({ ...token }, false))
      .catch(() => [])
      .then((found) => {
        if (token !== now) return;
        searching = undefined;
        show(found);
      });
  }

  /** @param {Completion | undefined} completion */
  function take(completion) {
    if (!token || !completion) return;
    const { start } = token;
    replaceText(box, start, box.selectionEnd, completion.text);
    close();
  }

  box.addEventListener("keydown", (event) => {
    if (!shown.length || isComposing(event) || event.shiftKey || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    // A command that is typed out in full is sent.
    const isTyped = event.key === "Enter" && !searching && token?.sign === "/" && shown[active].text === `/${token.query} `;
    if (step) activate((active + step + shown.length) % shown.length);
    else if (event.key === "Escape") [dismissedAt] = [token?.start ?? -1, close()];
    else if (isTyped || !["Enter", "Tab"].includes(event.key)) return;
    else if (!searching) take(shown[active]);
    else {
      // The list is still that of an earlier letter.
      const meant = token;
      searching.then(() => token === meant && take(shown[0]));
    }
    event.preventDefault();
    event.stopImmediatePropagation();
    event.stopPropagation();
  });
  box.addEventListener("input", (event) => event instanceof InputEvent && update());
  // Moving the caret only ever narrows or closes the list, so that a recalled prompt does not open it.
  document.addEventListener("selectionchange", () => token && update());
  box.addEventListener("blur", close);
  box.form?.addEventListener("submit", close);
  // The box keeps the focus, and a phone its keyboard.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  on(list, "click", "li", (item) => take(shown[[...list.children].indexOf(item)]));
}
