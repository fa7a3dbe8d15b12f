import { CONDITIONS, RETRYING } from "../../../api/conditions.ts";
import { PREEMPTION_NOTICE } from "../../../api/gce-marks.ts";
import { isSized } from "../../../api/node-group.ts";
import { isPassing, rethrowExplained } from "../client/errors.ts";
import { isMember, isNodeReady } from "../../../inventory/inventory.ts";
import { NODES } from "../../../kube/resources.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { kubeTime, SECOND } from "../../../runtime/time.ts";
import { conditionOf, conditionTrue, conditionFalse } from "../../../controller/nodegroup/conditions.ts";
import type { Step } from "../../provider.ts";
import { type JoinTokens, liveTokenIdOf } from "./join-tokens.ts";
import type { GcpGroup } from "./reading.ts";
import { isClosed } from "./zones.ts";

/** Shows a wrong template at once, and not only when the first VM is needed. */
export const checkTemplate: Step<GcpGroup> = {
  condition: CONDITIONS.template,
  async run({ cloud: { template } }) {
    if (template.error || !template.blueprint) return conditionOf(template.error);
    const { machineType, properties } = template.blueprint;
    const keepsDisk = properties.disks?.some(
      ({ autoDelete, initializeParams }) => initializeParams && !autoDelete,
    );
    const caveat = keepsDisk
      ? " A disk of each outlives it, and is billed: set autoDelete in the template."
      : "";
    return conditionTrue(keepsDisk ? "KeepsDisks" : "Found", `New VMs are ${machineType.name}.${caveat}`);
  },
};

/** With no zone to read, the group is not found. The pass still runs, so that its pods go to another group. */
export const requireZone: Step<GcpGroup> = {
  condition: CONDITIONS.found,
  async run({ cloud: { spec, failures } }) {
    if (spec.zones.every((zone) => failures.has(zone))) rethrowExplained(failures.get(spec.zones[0] ?? ""));
    return undefined;
  },
};

export const reportZones: Step<GcpGroup> = {
  condition: CONDITIONS.zones,
  async run(pass) {
    const { spec, failures, template, unreadZones } = pass.cloud;
    const records = pass.status.ledger?.gcp?.zones ?? {};
    const type = template.blueprint?.machineType.name ?? "the machine type";
    const troubles = [
      ...[...failures].sort().map(([zone, error]) => ({
        reason: isPassing(error) ? RETRYING : error.reason,
        text: `${zone} cannot be read, so it gets no new VM and loses none: ${error.message}`,
      })),
      ...template.lackingZones.map((zone) => ({
        reason: "NoMachineType",
        text: `${zone} does not offer ${type}. Remove it from spec.gcp.zones.`,
      })),
      ...spec.zones
        .filter((zone) => isClosed(records, zone, pass.now))
        .map((zone) => ({
          reason: "LaunchFailed",
          text: `${zone} is passed over until ${kubeTime(records[zone]?.until ?? 0)}. ${records[zone]?.why ?? ""}`,
        })),
    ];
    if (unreadZones.length > 0) pass.againIn(5 * SECOND);
    const [first] = troubles;
    const texts = troubles.slice(0, 3).map(({ text }) => text);
    return first ? conditionFalse(first.reason, texts.join(" ").trim()) : conditionTrue("Usable", "No zone is passed over.");
  },
};

/** From what the VM itself says: Compute Engine may not have granted what was asked for. */
export const announceNotices: Step<GcpGroup> = {
  condition: CONDITIONS.nodes,
  async run({ cloud, machines, term }) {
    const { kube, cache, signal, dryRun } = term;
    const due = machines.flatMap(({ id, node }) => {
      const seconds = Number(cloud.vms.get(id)?.scheduling?.preemptionNoticeDuration?.seconds);
      const value = seconds > 0 ? `${seconds}s` : undefined;
      return node && cloud.vms.has(id) && node.metadata.annotations?.[PREEMPTION_NOTICE] !== value
        ? { node, value }
        : [];
    });
    await eachOf(dryRun ? [] : due.slice(0, 200), 16, async ({ node, value = null }) => {
      const patch = { metadata: { annotations: { [PREEMPTION_NOTICE]: value } } };
      cache.nodes.observe(await kube.update(NODES, node.metadata.name, () => patch, { known: node, signal }));
    });
    return undefined;
  },
};

/** An Auto Scaling group has a size of its own to fall back on. These VMs have none. */
export const requireSize: Step<GcpGroup> = {
  condition: CONDITIONS.sized,
  run: async ({ group }) =>
    isSized(group)
      ? undefined
      : conditionFalse("NoSize", "No VM is created or replaced. Set spec.replicas or spec.autoscaling."),
};

export const revokeTokens = (tokens: JoinTokens): Step<GcpGroup> => ({
  condition: CONDITIONS.joinTokens,
  async run({ cloud, machines, term, now }) {
    const spent = machines
      .filter((machine) => isNodeReady(machine.node) || !isMember(machine))
      .flatMap(({ id }) => cloud.vms.get(id) ?? [])
      .map((vm) => liveTokenIdOf(vm, now));
    await eachOf([...spent, ...cloud.spentTokenIds], 10, (id) => tokens.revoke(id, term.signal));
    return cloud.spec.join === "BootstrapToken"
      ? conditionTrue("Removed", "The tokens of the VMs that have joined are removed.")
      : undefined;
  },
});

export const reportDeletions: Step<GcpGroup> = {
  condition: CONDITIONS.deletions,
  async run({ status }) {
    const stuck = status.ledger?.gcp?.deletions?.find(({ failure }) => failure);
    return (
      stuck &&
      conditionFalse("DeleteFailed", `${stuck.name} could not be deleted, and is tried again. ${stuck.failure?.why}`)
    );
  },
};
