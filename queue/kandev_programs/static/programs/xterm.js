/** xterm.js, from the trame-xterm package, which wraps it in a Vue component. This is all that knows of the wrapper. */

/**
 * @typedef {object} Screen
 * @property {() => void} fit
 * @property {() => void} focus
 * @property {() => void} reset
 * @property {() => boolean} hasSelection
 * @property {() => void} clearSelection
 * @property {(text: string) => void} paste
 * @property {(columns: number, rows: number) => void} resize
 * @property {(data: string | Uint8Array, drawn?: () => void) => void} write
 * @property {(isForTerminal: (event: KeyboardEvent) => boolean) => void} attachCustomKeyEventHandler
 */

/**
 * @param {string} bundle Its address.
 * @param {HTMLElement} place The screen keeps to this element's size.
 * @param {object} options Those of xterm.js.
 * @param {Record<string, (value: any) => void>} listeners For `input`, `binary` and `resize`.
 * @returns {Promise<Screen>}
 */
export async function openScreen(bundle, place, options, listeners) {
  const page = /** @type {any} */ (window);
  let mount = () => {};
  // The four functions that the component takes from Vue.
  page.Vue = {
    ref: () => ({ value: place }),
    onMounted: (/** @type {() => void} */ callback) => (mount = callback),
    onBeforeUnmount() {},
    watch() {},
  };
  await import(bundle);
  /** @type {any} */
  let component;
  page.trame_xterm.install({ component: (/** @type {string} */ _name, /** @type {unknown} */ found) => (component = found) });
  const emit = (/** @type {string} */ name, /** @type {unknown} */ value) => listeners[name]?.(value);
  const screen = component.setup({ options, listen: Object.keys(listeners) }, { emit, expose() {} });
  mount();
  return screen;
}
