/** The Test button beside each agent. */

import { element, find, on } from "./dom.js";
import { request } from "./http.js";
import { format, gettext } from "./i18n.js";

on(document, "click", "[data-tests]", async (button) => {
  if (button.ariaDisabled) return;
  const output = find("output", button.closest("li") ?? document);
  /** @type {(tone: string, text: string) => void} */
  const show = (tone, text) => output.replaceChildren(element("span", { className: `notice ${tone}` }, text));
  button.ariaDisabled = "true";
  show("", gettext("Starting the agent. The first time may take a minute, to download it."));
  const result = await request("POST", button.dataset.tests ?? "").catch((error) => ({ error: error.message }));
  button.ariaDisabled = null;
  if (!result.ok) return show("danger", result.error);
  const modes = result.modes.length ? format(gettext("Its modes: %(names)s"), { names: result.modes.join(", ") }) : "";
  show("ok", `${gettext("The agent starts.")} ${modes}`);
});
