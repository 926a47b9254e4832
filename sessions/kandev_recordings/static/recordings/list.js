import { find } from "/static/workbench/dom.js";
import { timeZone } from "./zone.js";

find("#zone", document, HTMLInputElement).value = timeZone;
