/**
 * Find an element that the page's template is known to hold.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [root]
 * @param {new () => T} [type]
 * @returns {T}
 */
export function find(selector, root = document, type) {
  const found = root.querySelector(selector);
  if (!found || (type && !(found instanceof type))) throw new Error(`The page has no ${selector}`);
  return /** @type {T} */ (found);
}

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 */
export const findAll = (selector, root = document) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/**
 * Create an element. Strings among its children stay text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Clone the element in a `<template>`.
 * @param {string} selector
 */
export function fromTemplate(selector) {
  return /** @type {HTMLElement} */ (find("*", find(selector, document, HTMLTemplateElement).content).cloneNode(true));
}

/**
 * Listen on `root` for events from any descendant, present or future, that matches `selector`.
 * @template {keyof HTMLElementEventMap} Type
 * @param {Document | HTMLElement} root
 * @param {Type} type
 * @param {string} selector
 * @param {(match: HTMLElement, event: HTMLElementEventMap[Type]) => unknown} listener
 */
export function on(root, type, selector, listener) {
  root.addEventListener(type, (event) => {
    const match = event.target instanceof Element && event.target.closest(selector);
    if (match instanceof HTMLElement) listener(match, /** @type {HTMLElementEventMap[Type]} */ (event));
  });
}

/**
 * Run `redraw`. If the focus was inside `part`, it goes back to the element that now has the same id.
 * So does unsent text, with its caret.
 * @param {Element} part
 * @param {() => unknown} redraw
 * @param {HTMLElement} [fallback] Takes the focus if that element is gone.
 */
export function keepingFocus(part, redraw, fallback) {
  const focused = part.contains(document.activeElement) && document.activeElement?.id;
  const boxes = [...part.querySelectorAll("input"), ...part.querySelectorAll("textarea")];
  const typed = boxes.filter((box) => box.id && box.selectionStart !== null && box.value !== box.defaultValue);
  redraw();
  for (const { id, value, selectionStart, selectionEnd } of typed) {
    const box = /** @type {HTMLInputElement | null} */ (document.getElementById(id));
    if (box) Object.assign(box, { value, selectionStart, selectionEnd });
  }
  if (focused) (document.getElementById(focused) ?? fallback)?.focus({ preventScroll: true });
}
