import "../attempts/choices.js";
import { find, on } from "../dom.js";
import "../live.js";
import { QueueClient } from "../queue/client.js";
import { queuePanel } from "../queue/panel.js";
import { listen } from "../socket.js";
import { activity } from "./activity.js";
import { composer } from "./composer.js";
import { conversation } from "./conversation.js";
import "./panels.js";
import { plans } from "./plans.js";
import { progress } from "./progress.js";

const { task, session, chosen, started, offer, username, states, pauses, max_file_bytes } = JSON.parse(find("#page-data").textContent ?? "");

const listed = document.querySelector(".task-list [aria-current]");
// Not scrollIntoView, which would also move the place that the first Tab starts from.
if (listed instanceof HTMLElement) find(".task-list").scrollTop = listed.offsetTop - innerHeight / 2;

if (session) {
  const queue = new QueueClient(task, session);
  const { follow } = conversation(queue);
  const destination = { workspaceId: task.workspace_id, maxFileBytes: max_file_bytes };
  const { takeBack, keepPlanning } = composer(queue, { username, destination, chosen, started, offer, sent: follow });
  queuePanel(queue, { username, pauses, destination, rescue: takeBack });
  activity(queue, states);
  progress(queue, `/conversations/${session.id}/${session.queue_incarnation_id}/progress`);
  plans(queue, keepPlanning);
  // A reload must come back to this session, and its draft, even if another has become current.
  queue.addEventListener("change", () => {
    if (queue.status?.is_current === false && !location.search) history.replaceState(null, "", `?session=${session.id}${location.hash}`);
  });
} else {
  listen("task.deleted", ({ task_id }) => task_id === task.id && (find("#gone").hidden = false));
  // A step or another person may start the first session. A prompt that is being typed is not thrown away for it.
  let typed = false;
  on(document, "input", "form", () => (typed = true));
  document.addEventListener("refreshed", () => {
    const submitted = document.querySelector("form[aria-busy]");
    if (find(".task-header").dataset.current && !typed && !submitted) location.reload();
  });
}
