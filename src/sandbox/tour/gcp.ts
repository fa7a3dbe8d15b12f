import { LABELS } from "../../api/marks.ts";
import { PROJECT, ZONES } from "../gcp/catalog.ts";
import { isReady } from "../kubelet/pod-state.ts";
import { nodeGroup } from "../manifests.ts";
import type { Chapter, Stage } from "./stage.ts";

const GROUP = "render";
const SIZE = 2;

const readyNodes = (stage: Stage): string[] =>
  stage.nodes
    .list()
    .filter((node) => node.metadata.labels?.[LABELS.nodeGroup] === GROUP && isReady(node))
    .map(({ metadata }) => metadata.name);

export const gcp: Chapter = {
  title: "A GCP Spot VM is preempted, deletes itself, and is replaced",
  async prepare(stage) {
    const cloud = stage.sandbox.gcp;
    const spec = { project: PROJECT, zones: ZONES, instanceTemplate: "workers", provisioningModel: "Spot" };
    await stage.apply(nodeGroup(GROUP, { gcp: { ...spec, join: "BootstrapToken" }, replicas: SIZE }));
    const before = await stage.until(`${SIZE} nodes of the group ${GROUP}`, () => {
      const nodes = readyNodes(stage);
      return nodes.length === SIZE && nodes;
    });
    const [victim = ""] = before;
    const machineId = stage.sandbox.host.find(victim)?.spec.id ?? "";
    await stage.until(`the agent of ${victim}`, () => cloud.metadataOf(machineId)?.maintenanceWatched);

    return async () => {
      stage.say(`The NodeGroup "${GROUP}" keeps ${SIZE} Spot VMs: ${before.join(" and ")}.`);
      stage.say(stage.sandbox.interrupt(victim, "preempt"));
      const { name } = await stage.until("a replacement to be requested", () =>
        cloud.instances().find((vm) => vm.name.startsWith(`${GROUP}-`) && !before.includes(vm.name)),
      );
      if (!stage.sandbox.host.find(victim))
        throw new Error(`${name} was requested only after ${victim} had gone.`);
      stage.say(`While it still runs, nodetide asks for ${name}: a new name, with a new join token.`);
      await stage.until(`${name} to join`, () => readyNodes(stage).includes(name));
      stage.say(`${name} has joined.`);
      await stage.until(
        `${victim} to leave nothing behind`,
        () =>
          !stage.nodes.get(victim) &&
          ![...cloud.instances(), ...cloud.disks()].some((one) => one.name === victim),
      );
      stage.say(`${victim} is gone: no stopped VM, no disk and no Node is left of it.`);
    };
  },
};
