/**
 * Enter submits the box's form and Shift+Enter breaks the line. On a touch screen Enter breaks it too.
 * @param {HTMLTextAreaElement} box
 */
export function submitsOnEnter(box) {
  box.addEventListener("keydown", (event) => {
    // Safari ends a composition before this event, and marks the Enter that ended it with 229 alone.
    const composing = event.isComposing || event.keyCode === 229;
    const touch = matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey;
    if (event.key !== "Enter" || event.shiftKey || composing || touch) return;
    event.preventDefault();
    box.form?.requestSubmit();
  });
}
