import { find } from "/static/workbench/dom.js";

find("[name=timezone]", document, HTMLInputElement).value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
