/** The Test button beside each agent. The server reports each second, and ends the agent if the page hangs up. */

import { element, find, on } from "./dom.js";
import { csrfToken, offline, refusalIn, request } from "./http.js";
import { format, gettext } from "./i18n.js";

const PATIENCE_SECONDS = 10;

/** @type {Map<Element, AbortController>} */
const running = new Map();

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any, void, void>}
 */
async function* reports(url, signal) {
  const headers = { "X-CSRFToken": csrfToken(), "X-Requested-With": "fetch" };
  const response = await fetch(url, { method: "POST", headers, signal });
  if (!response.ok || !response.body) return yield { ok: false, error: refusalIn(await response.text()).message };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", read; !(read = await reader.read()).done; ) {
    const lines = (unread + read.value).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/** @param {{seconds: number, answered: boolean}} report */
function stage({ seconds, answered }) {
  if (answered) return gettext("The agent answers, and is opening a session.");
  if (seconds < PATIENCE_SECONDS) return gettext("Starting the agent. The first time may take a minute, to download it.");
  return gettext("No answer yet. Unless it is still downloading, check that its command starts it in ACP mode.");
}

/**
 * @param {any} result
 * @returns {[string, string]} A tone and a text.
 */
function verdict({ ok, error, warning, modes, sandbox }) {
  if (!ok) return ["danger", error];
  // A mode may be a URL that ends in its name.
  const names = modes.map((/** @type {string} */ mode) => mode.split("#").at(-1)).join(", ");
  const starts = sandbox?.ok ? gettext("The agent starts, in the sandbox too.") : gettext("The agent starts.");
  const parts = [starts, names && format(gettext("Its modes: %(names)s"), { names }), warning];
  return [warning ? "warn" : "ok", parts.filter(Boolean).join(" ")];
}

/** @typedef {{kind: string, name: string, named_in: string}} Missing */

/**
 * @param {Missing} missing
 * @param {string} url
 */
function missingRow({ kind, name, named_in: file }, url) {
  const why = kind === "tokens" ? gettext("It is there without its tokens.") : file && format(gettext("Named in %(file)s"), { file });
  const note = element("span", { className: "meta", role: "status" }, why);
  const ariaLabel = format(gettext("Share %(name)s"), { name });
  const button = element("button", { className: "button small", ariaLabel }, gettext("Share"));
  button.addEventListener("click", async () => {
    button.disabled = true;
    try {
      await request("POST", url, { [kind === "variable" ? "variable" : "path"]: name });
      note.textContent = gettext("Shared. The agent has it from its next prompt.");
    } catch (error) {
      [note.textContent, button.disabled] = [/** @type {Error} */ (error).message, false];
    }
  });
  return element("div", { className: "missing" }, element("code", {}, name), note, button);
}

/**
 * @param {HTMLElement} list
 * @param {Missing[]} missing
 */
function showMissing(list, missing) {
  const heading = element("p", {}, gettext("The agent has these outside the sandbox, and not inside:"));
  list.replaceChildren(heading, ...missing.map((each) => missingRow(each, list.dataset.missing ?? "")));
  list.hidden = !missing.length;
}

on(document, "click", "[data-tests]", async (button) => {
  const row = /** @type {HTMLElement} */ (button.closest("li"));
  if (running.has(row)) return;
  const [output, progress, stop] = [find("output", row), find("[data-progress]", row), new AbortController()];
  /** @type {(tone: string, text: string) => void} */
  const show = (tone, text) => {
    // Screen readers speak each change.
    if (output.textContent !== text) output.replaceChildren(element("span", { className: `notice ${tone}` }, text));
  };
  /** @param {{seconds: number, answered: boolean, output: string}} report */
  function showProgress(report) {
    show("", stage(report));
    find("[data-seconds]", progress).textContent = format(gettext("%(count)s s"), { count: report.seconds });
    find("samp", progress).textContent = report.output.split("\n").at(-1) ?? "";
  }

  running.set(row, stop);
  showMissing(find("[data-missing]", row), []);
  [button.ariaDisabled, progress.hidden] = ["true", false];
  showProgress({ seconds: 0, answered: false, output: "" });
  let result;
  try {
    for await (const report of reports(button.dataset.tests ?? "", stop.signal)) {
      if ("ok" in report) result = report;
      else showProgress(report);
    }
  } catch {
    // Cancelled, or the connection was lost.
  }
  if (stop.signal.aborted) show("", gettext("The test was cancelled."));
  else show(...verdict(result ?? { error: offline().message }));
  showMissing(find("[data-missing]", row), result?.sandbox?.missing ?? []);
  if (progress.contains(document.activeElement)) button.focus();
  [button.ariaDisabled, progress.hidden] = [null, true];
  running.delete(row);
});

on(document, "click", "[data-progress] button", (button) => running.get(button.closest("li") ?? button)?.abort());
