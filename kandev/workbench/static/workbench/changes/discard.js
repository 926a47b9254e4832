/** Discard, on a file of the diff. It does not ask first, since it can be taken back. */

import { on } from "../dom.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { fileOf, shownState } from "./diff.js";
import { putBack } from "./undo.js";

on(document, "click", "[data-discards]", (button) => {
  const path = fileOf(button).dataset.path ?? "";
  const outcome = format(gettext("Discarded %(path)s"), { path });
  whileBusy(button, () => putBack("changes/discard", { path, state: shownState() }, outcome));
});
