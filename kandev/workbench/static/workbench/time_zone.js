/** Fills in an empty time zone field with the browser's own. */

import { find } from "./dom.js";

find("[name=timezone]", document, HTMLInputElement).value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
