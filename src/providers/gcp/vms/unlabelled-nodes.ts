import { LABELS } from "../../../api/marks.ts";
import type { CloudMachine } from "../../../api/node-group.ts";
import type { Node } from "../../../api/objects.ts";
import { vmRefOf } from "../client/resources.ts";
import { isNamedAfter } from "./ownership.ts";

/**
 * A VM can join and be preempted before its Node has the group's label, as while the controller is down.
 * Then only its name leads back to the group. These are the machines that such Nodes would stand for.
 */
export function unlabelledMachines(group: string, project: string, nodes: readonly Node[]): CloudMachine[] {
  return nodes.flatMap(({ metadata, spec: { providerID: providerId = "" } = {} }) => {
    const vm = metadata.labels?.[LABELS.nodeGroup] ? undefined : vmRefOf(providerId);
    if (vm?.project !== project || !isNamedAfter(group, vm.name)) return [];
    return { id: vm.name, providerId, zone: vm.zone, state: "gone", cloudState: "gone" };
  });
}
