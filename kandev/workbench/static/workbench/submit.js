/** Helpers for scripts that submit a form themselves: ordering, retries and busy states. */

/**
 * Empty the box at the keypress, so that what is typed next is no part of what was sent.
 * `giveBack` is for a refusal: it puts the text in front of whatever has been typed since.
 * @param {HTMLInputElement | HTMLTextAreaElement} box
 */
export function takeText(box) {
  const text = box.value;
  box.value = "";
  return { text, giveBack: () => prependText(box, text) };
}

/**
 * Put text at the start of the box, and keep the caret where the person is typing.
 * @param {HTMLInputElement | HTMLTextAreaElement} box
 * @param {string} text
 */
export function prependText(box, text) {
  const gap = box instanceof HTMLTextAreaElement ? "\n\n" : " ";
  const added = text && box.value ? text + gap : text;
  const [start, end] = [box.selectionStart ?? 0, box.selectionEnd ?? 0];
  box.setRangeText(added, 0, 0);
  box.setSelectionRange(start + added.length, end + added.length);
}

/** Return a function that runs each job after those that it was given before, whether they succeeded or not. */
export function inOrder() {
  /** @type {Promise<unknown>} */
  let last = Promise.resolve();
  /** @type {<T>(job: () => Promise<T>) => Promise<T>} */
  return (job) => {
    const done = last.then(job);
    last = done.catch(() => {});
    return done;
  };
}

/**
 * Return a function that runs `work` once and shares its result. After a failure, the next call tries again.
 * @template T
 * @param {() => Promise<T>} work
 */
export function untilDone(work) {
  /** @type {Promise<T> | undefined} */
  let attempt;
  return () =>
    (attempt ??= work().catch((error) => {
      attempt = undefined;
      throw error;
    }));
}

/**
 * Run `work`, unless this form or button is still waiting for the last. Meanwhile its text cannot be changed.
 * @template T
 * @param {HTMLElement} control
 * @param {() => Promise<T>} work
 */
export async function whileBusy(control, work) {
  if (control.ariaBusy) return;
  const fields = [...control.querySelectorAll("input"), ...control.querySelectorAll("textarea")];
  const writable = fields.filter((field) => !field.readOnly);
  control.ariaBusy = "true";
  for (const field of writable) field.readOnly = true;
  try {
    return await work();
  } finally {
    control.ariaBusy = null;
    for (const field of writable) field.readOnly = false;
  }
}

/**
 * List the named text fields that the person changed, with what each held when it was drawn.
 * @param {HTMLFormElement} form
 */
export function changedFields(form) {
  const fields = [...form.querySelectorAll("input"), ...form.querySelectorAll("textarea")];
  const changed = fields.filter((field) => field.name && field.value !== field.defaultValue);
  return {
    now: Object.fromEntries(changed.map((field) => [field.name, field.value])),
    before: Object.fromEntries(changed.map((field) => [field.name, field.defaultValue])),
  };
}
