/** The two ways on from a plan: in the bar after its turn, or in the request of an agent that asks by itself. */

import { announceError } from "../announce.js";
import { find, on } from "../dom.js";
import { request } from "../http.js";
import { whileBusy } from "../sending.js";

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {(goesOn: boolean) => void} keepPlanning Sets the composer's plan switch.
 */
export function plans(queue, keepPlanning) {
  const bar = find("#plan-review");
  const { session_id, session_incarnation_id } = queue.identity;
  /** The last turn, if the live header says that a plan was open after it. */
  const planned = () => Number(find(".task-header").dataset.plan);

  function draw() {
    const status = queue.status;
    const hadFocus = bar.contains(document.activeElement);
    bar.hidden = !(status?.state === "idle" && status.turn_generation === planned());
    if (bar.hidden && hadFocus) find("#prompt").focus();
  }

  async function approve() {
    await request("POST", `/api/sessions/${session_id}/approve-plan`, { session_incarnation_id, turn_generation: planned() });
    keepPlanning(false);
    await queue.refetch();
  }

  queue.addEventListener("change", draw);
  document.addEventListener("refreshed", draw);
  on(document, "click", "[data-verdict]", (button) => {
    if (button.dataset.verdict === "changes") {
      keepPlanning(true);
      find("#prompt").focus();
    } else if (bar.contains(button)) whileBusy(button, approve).catch(announceError);
    else keepPlanning(false);
  });
}
