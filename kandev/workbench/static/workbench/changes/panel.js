/** The review, in the task page's column and as a page of its own. */

import { announceError } from "../announce.js";
import { find, on } from "../dom.js";
import { request } from "../http.js";
import "./comments.js";
import { fileNamed, reload, review, show, task } from "./diff.js";
import "./discard.js";
import "./merge.js";
import "./pull_request.js";

find("#reload-changes").addEventListener("click", reload);
on(review, "click", "#restore", () => request("POST", `/tasks/${task}/changes/restore`).then(show, announceError));

// The task's header is redrawn live, and its mark changes as turns start and end.
document.addEventListener("refreshed", () => {
  const mark = find("[data-work-mark]").dataset.workMark;
  if (mark === review.dataset.mark) return;
  review.dataset.mark = mark;
  reload();
});

// A hit of the search names its file in the address, as #changes?file=PATH.
function showNamedFile() {
  const file = fileNamed(new URLSearchParams(location.hash.split("?")[1]).get("file") ?? undefined);
  if (file) file.open = true;
  file?.scrollIntoView();
}
review.addEventListener("drawn", showNamedFile, { once: true });
addEventListener("hashchange", showNamedFile);

reload();
