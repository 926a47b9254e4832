/** Keys that the browser keeps, pasting, and the keys that a phone lacks. */

import { find, on } from "/static/workbench/dom.js";

const control = find("#control");

/**
 * Apply the key bar's Ctrl, if it is on, to what was typed, and turn it off.
 * @param {string} text
 */
export function withControl(text) {
  if (control.ariaPressed !== "true" || text.startsWith("\x1b")) return text;
  control.ariaPressed = "false";
  return text.replace(/^[ @-_a-z]/, (key) => String.fromCharCode(key.charCodeAt(0) & 0x1f));
}

/**
 * @param {import("./xterm.js").Screen} screen
 * @param {(text: string) => void} send
 * @param {(error: Error) => void} complain
 */
export function keys(screen, send, complain) {
  const box = find("#screen textarea");

  screen.attachCustomKeyEventHandler((event) => {
    if (event.type !== "keydown" || !event.ctrlKey || event.altKey) return true;
    // Tab is the shell's, so the keyboard needs another way out.
    if (event.key === ".") find("#restart").focus();
    else if (event.key === "c" && screen.hasSelection()) setTimeout(screen.clearSelection);
    else return true;
    return false;
  });

  // With an Esc in it, a text could end the bracketed paste and have its rest run.
  const paste = (/** @type {string} */ text) => screen.paste(text.replaceAll("\x1b", "␛"));
  /** @param {ClipboardEvent} event */
  function pasted(event) {
    event.preventDefault();
    event.stopPropagation();
    paste(event.clipboardData?.getData("text/plain") ?? "");
  }
  find("#screen").addEventListener("paste", pasted, { capture: true });
  // A page that is served over plain HTTP has no clipboard.
  find("#paste").hidden = !navigator.clipboard?.readText;
  on(document, "click", "#paste", () => navigator.clipboard.readText().then(paste, complain).then(screen.focus));

  // The focus stays in the terminal, and so the phone's keyboard stays up.
  on(document, "mousedown", "#keys button", (_button, event) => event.preventDefault());
  on(document, "click", "#interrupt", () => send("\x03"));
  on(document, "click", "#control", () => {
    control.ariaPressed = String(control.ariaPressed !== "true");
    screen.focus();
  });
  // As a key press, since what an arrow sends depends on the program's mode.
  on(document, "click", "[data-key]", (button) => {
    const ctrlKey = control.ariaPressed === "true";
    control.ariaPressed = "false";
    for (const type of ["keydown", "keyup"]) box.dispatchEvent(new KeyboardEvent(type, { keyCode: Number(button.dataset.key), ctrlKey }));
  });
}
