import { noticesOn } from "../../api/termination.ts";
import { formatDuration } from "../../runtime/time.ts";
import { narrateDrain, serveOnTwoNodes } from "./drain.ts";
import type { Chapter } from "./stage.ts";

const GROUP = "thumbnails";

export const spot: Chapter = {
  title: "A Spot notice arrives, and the node is drained in time",
  async prepare(stage) {
    const [victim = ""] = await serveOnTwoNodes(stage, GROUP, { spot: true });
    return async () => {
      await narrateDrain(stage, GROUP, () => stage.say(stage.sandbox.interrupt(victim, "spot")));
      const node = stage.nodes.get(victim);
      const deadline = node && noticesOn(node).find(({ reason }) => reason === "SpotInterruption")?.deadline;
      const spareMs = Date.parse(deadline ?? "") - Date.now();
      if (!(spareMs > 0)) throw new Error(`${victim} was not drained ahead of a recorded deadline.`);
      stage.say(`The node is empty with ${formatDuration(spareMs)} of the notice to spare.`);
    };
  },
};
