/** Discard, on a file of the diff. It does not ask first, since it can be taken back. */

import { on } from "/static/workbench/dom.js";
import { format, gettext } from "/static/workbench/i18n.js";
import { whileBusy } from "/static/workbench/sending.js";
import { fileOf, shownState } from "./diff.js";
import { putBack } from "./undoing.js";

on(document, "click", "[data-discards]", (button) => {
  const path = fileOf(button).dataset.path ?? "";
  const outcome = format(gettext("Discarded %(path)s"), { path });
  whileBusy(button, () => putBack("changes/discard", { path, state: shownState() }, outcome));
});
