/**
 * Records in `localStorage` that the tabs share. Each has a key of its own, so no tab writes over another's.
 * @template {{id: string, at: number}} Record
 */
export class LocalStore {
  #name;

  /**
   * @param {string} name
   * @param {(id: string, record: Record | undefined) => unknown} changedElsewhere
   */
  constructor(name, changedElsewhere) {
    this.#name = name;
    addEventListener("storage", ({ key, newValue }) => {
      if (key?.startsWith(this.#key(""))) changedElsewhere(key.slice(name.length + 1), JSON.parse(newValue ?? "null") ?? undefined);
    });
  }

  /** @param {string} id */
  #key = (id) => `${this.#name}\n${id}`;

  /** @returns {Record[]} Oldest first. */
  all() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.#key("")));
    return keys.flatMap((key) => JSON.parse(localStorage.getItem(key) ?? "[]")).sort((a, b) => a.at - b.at);
  }

  /** @param {Record} record */
  put(record) {
    try {
      localStorage.setItem(this.#key(record.id), JSON.stringify(record));
    } catch {
      // Storage is full. The page still has the record, and can still send it.
    }
  }

  /** @param {string} id */
  remove(id) {
    localStorage.removeItem(this.#key(id));
  }
}
