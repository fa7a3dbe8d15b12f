import { LABELS } from "../../api/marks.ts";
import type { GroupOptions } from "../auto-scaling-groups.ts";
import type { Chapter, Stage } from "./stage.ts";

async function joinAndGetLabelled(stage: Stage, lifecycle: string, options: GroupOptions): Promise<void> {
  for (const { metadata } of await stage.addGroup(`${lifecycle}-machines`, options)) {
    const { name } = metadata;
    const id = stage.sandbox.host.find(name)?.spec.id;
    stage.say(`${name} joined the cluster.`);
    await stage.until(`the labels of ${name}`, () => {
      const labels = stage.nodes.get(name)?.metadata.labels;
      return labels?.[LABELS.lifecycle] === lifecycle && labels[LABELS.instanceId] === id;
    });
    stage.say(`${name} has ${LABELS.instanceId}=${id} and ${LABELS.lifecycle}=${lifecycle}.`);
  }
}

export const labels: Chapter = {
  title: "Nodes get their machine's labels, with no boot script",
  prepare: async (stage) => async () => {
    stage.say("Launching an On-Demand machine and a Spot machine.");
    await Promise.all([
      joinAndGetLabelled(stage, "on-demand", {}),
      joinAndGetLabelled(stage, "spot", { spot: true }),
    ]);
  },
};
