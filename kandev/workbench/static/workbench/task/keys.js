/**
 * Check whether an input method is composing. Safari ends a composition before its keydown, and marks that with 229
 * alone.
 * @param {KeyboardEvent} event
 */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/**
 * Replace text as if it were typed, so that Ctrl+Z undoes it. Only `execCommand` keeps a box's undo history.
 * @type {(box: HTMLTextAreaElement, start: number, end: number, text: string) => void}
 */
export function replaceText(box, start, end, text) {
  box.focus();
  box.setSelectionRange(start, end);
  if (document.activeElement === box && document.execCommand("insertText", false, text)) return;
  box.setRangeText(text, start, end, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

/**
 * Make Enter submit the box's form and Shift+Enter break the line. On a touch screen Enter breaks it too.
 * @param {HTMLTextAreaElement} box
 */
export function submitsOnEnter(box) {
  box.addEventListener("keydown", (event) => {
    const touch = matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey;
    if (event.key !== "Enter" || event.shiftKey || isComposing(event) || touch) return;
    event.preventDefault();
    box.form?.requestSubmit();
  });
}
