/**
 * What the composer's list is filled with, and the dialog that saves a prompt for it.
 *
 * @typedef {import("./completions.js").Completion} Completion
 * @typedef {{name: string, description: string, hint: string}} Command
 */

import { announce } from "../announce.js";
import { find, on } from "../dom.js";
import { request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";

// Each search may list a whole repository, so it waits for a gap in the typing.
const GAP = 80;
// After this long, the commands and prompts that are known are listed without waiting for fresh ones.
const PATIENCE = 300;
// Where the list offers a saved prompt, and the person may send without taking it: first word, or last line.
const NAME = /^\s*\/(\S+)|(?<=\n)\/(\S+)\s*$/g;

/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * @param {string} taskId
 * @param {() => Promise<Command[]>} loadCommands
 */
export function suggestions(taskId, loadCommands) {
  /** @type {Command[]} */
  let commands = [];
  /** @type {{name: string, text: string}[]} */
  let saved = [];
  let latest = 0;

  /** @type {Promise<unknown> | undefined} Set while the saved prompts are on their way. */
  let loading;

  function loadSaved() {
    const answer = request("GET", "/api/saved-prompts?limit=100").then((page) => (saved = page.saved_prompts), () => {});
    answer.then(() => loading === answer && (loading = undefined));
    return (loading = answer);
  }

  /** @type {Promise<unknown>} Early, so that the first list does not wait for it. */
  let refreshing = loadSaved();

  /** @param {string} query */
  async function files(query) {
    const mine = ++latest;
    await pause(GAP);
    if (mine !== latest) return [];
    /** @type {{paths: string[]}} */
    const { paths } = await request("GET", `/api/tasks/${taskId}/files/search?${new URLSearchParams({ q: query, limit: "20" })}`);
    return paths.map((path) => {
      const cut = path.lastIndexOf("/") + 1;
      return { name: path.slice(cut), note: path.slice(0, cut), text: `@${/\s/.test(path) ? JSON.stringify(path) : path} ` };
    });
  }

  /** @param {string} text Put each saved prompt in place of its name. The agent's own command of that name wins. */
  const spelledOut = (text) =>
    text.replace(NAME, (typed, first, last) => {
      if (commands.some(({ name }) => name === first)) return typed;
      return saved.find(({ name }) => name === (first ?? last))?.text ?? typed;
    });

  /** @param {string} text Gives a promise only if it has to wait for the saved prompts. */
  const spellOut = (text) => (loading && text.match(NAME) ? loading.then(() => spelledOut(text)) : spelledOut(text));

  /** @type {import("./completions.js").Search} */
  const search = async ({ sign, query, start }, isNew, again) => {
    if (sign === "@") return files(query);
    if (isNew) {
      const fresh = Promise.all([loadSaved(), loadCommands().then((loaded) => (commands = loaded))]);
      const known = pause(PATIENCE).then(() => {
        if (!commands.length && !saved.length) return fresh;
        const listed = JSON.stringify([commands, saved]);
        fresh.then(() => JSON.stringify([commands, saved]) !== listed && again(), () => {});
        return undefined;
      });
      refreshing = Promise.race([fresh, known]);
    }
    await refreshing;
    /** @type {Completion[]} */
    const all = [
      // An agent knows a command only at the start of a prompt.
      ...(start ? [] : commands).map(({ name, description, hint }) => ({
        name: `/${name}`,
        note: [hint && `‹${hint}›`, description].filter(Boolean).join(" "),
        text: `/${name} `,
      })),
      ...saved.map(({ name, text }) => ({ name: `/${name}`, note: text.slice(0, 200), badge: gettext("Saved"), text })),
    ];
    const typed = query.toLowerCase();
    /** @param {Completion} each The whole name comes first, then by how early it matches. */
    const rank = ({ name }) => (name.toLowerCase() === `/${typed}` ? 0 : name.toLowerCase().indexOf(typed, 1));
    return all.filter((each) => rank(each) >= 0).sort((a, b) => rank(a) - rank(b));
  };
  return { search, spellOut };
}

/** @param {HTMLTextAreaElement} box */
export function savingPrompts(box) {
  const dialog = find("#save-prompt", document, HTMLDialogElement);
  const [form, problem] = [find("form", dialog, HTMLFormElement), find(".errorlist", dialog)];
  on(document, "click", "[data-opens=save-prompt]", () => (find("textarea", form, HTMLTextAreaElement).value ||= box.value));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(form, async () => {
      try {
        const fields = [find("input[name=name]", form, HTMLInputElement), find("textarea", form, HTMLTextAreaElement)];
        const { name } = await request("POST", "/api/saved-prompts", { name: fields[0].value, text: fields[1].value });
        dialog.close();
        announce(format(gettext("Saved as /%(name)s"), { name }));
      } catch (error) {
        [problem.textContent, problem.hidden] = [/** @type {Error} */ (error).message, false];
      }
    });
  });
}
