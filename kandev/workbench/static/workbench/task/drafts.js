/**
 * What is in the composer, kept over reloads. Each tab has its own draft, and a new tab starts from the latest.
 *
 * @typedef {{text: string, files: import("./attachments.js").Upload[], parked?: string, approval?: number}
 *   & import("./choices.js").Chosen} Draft
 */

import { newId } from "../http.js";
import { LocalStore } from "./local_store.js";

/**
 * @param {string} name
 * @param {{read: () => Draft, show: (draft: Partial<Draft>) => void}} box
 */
export function keepDraft(name, box) {
  let id = sessionStorage.getItem(name) ?? "";
  /** Whether this tab wrote its draft, and does not just show another's. */
  let own = false;

  /** @type {LocalStore<Draft & {id: string, at: number, sent?: boolean}>} */
  const store = new LocalStore(name, (changed, draft) => {
    if (changed !== id) return;
    const leave = own || !draft || draft.sent;
    if (leave) id = newId();
    // Nothing says whether the tab that wrote a draft is still open. So another may take it over, and the writer moves.
    if (own && !draft?.sent) save();
    else box.show(leave ? { text: "", files: [] } : draft);
  });

  function save() {
    const draft = box.read();
    const files = draft.files.filter((file) => file.attachment_id || file.copy_of);
    own = true;
    sessionStorage.setItem(name, id);
    if (draft.text || draft.parked || files.length || draft.model || draft.effort || draft.plan) store.put({ ...draft, files, id, at: Date.now() });
    else store.remove(id);
  }

  /** Mark the draft as sent, before the box is emptied. Other tabs that show it then empty theirs. */
  function sent() {
    store.put({ ...box.read(), text: "", parked: "", files: [], id, at: Date.now(), sent: true });
    store.remove(id);
    id = newId();
  }

  // A draft that is stored under the bare name joins the others.
  const single = localStorage.getItem(name);
  if (single) store.put({ ...JSON.parse(single), id: newId(), at: 0 });
  localStorage.removeItem(name);

  const stored = store.all();
  const mine = stored.find((draft) => draft.id === id);
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const others = id && arrival?.type === "reload" ? [] : stored;
  const found = mine ?? others.findLast((draft) => draft.text || draft.parked || draft.files.length) ?? others.at(-1);
  [id, own] = [found?.id ?? newId(), Boolean(mine)];
  if (found) box.show(found);
  return { save, sent };
}
