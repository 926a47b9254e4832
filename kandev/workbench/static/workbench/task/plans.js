/** Approving or revising a plan: in the bar after its turn, or in the request of an agent that asks by itself. */

import { announceError } from "../announce.js";
import { find, findAll, on } from "../dom.js";
import { whileBusy } from "../submit.js";

/** Return the id of the latest message that approved a plan, or 0. */
export const lastApproval = () => Number(findAll("#messages > [data-approves]").at(-1)?.dataset.id ?? 0);

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {(goesOn: boolean) => void} keepPlanning Sets the composer's plan switch.
 */
export function plans(queue, keepPlanning) {
  const bar = find("#plan-review");
  /** Return the last turn's number, if the live header says that a plan was open after it. */
  const planned = () => Number(find(".task-header").dataset.plan);

  function draw() {
    const status = queue.status;
    const hadFocus = bar.contains(document.activeElement);
    bar.hidden = !(status?.state === "idle" && status.turn_generation === planned());
    if (bar.hidden && hadFocus) find("#prompt").focus();
  }

  async function approve() {
    await queue.mutate("approve_plan", { turn_generation: planned() });
    keepPlanning(false);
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
