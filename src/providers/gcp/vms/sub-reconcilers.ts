import { CONDITIONS, conditionFalse, conditionOf, conditionTrue, RETRYING } from "../../../api/conditions.ts";
import { PREEMPTION_NOTICE } from "../../../api/gce-marks.ts";
import { isSized } from "../../../api/node-group.ts";
import { placementKey } from "../../../api/placement.ts";
import { isMember, isNodeReady } from "../../../inventory/inventory.ts";
import { NODES } from "../../../kube/resources.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { kubeTime, SECOND } from "../../../runtime/time.ts";
import type { LeaderContext } from "../../context.ts";
import type { SubReconciler } from "../../provider.ts";
import { isTransient, rethrowTerminal } from "../client/errors.ts";
import { type JoinTokens, liveTokenIdOf } from "./join-tokens.ts";
import { unofferedTypes } from "./machine-types.ts";
import type { ResolvedInstanceTemplate } from "./overrides.ts";
import type { GcpGroup } from "./reading.ts";
import { isBackedOff } from "./zones.ts";

const offeredBy = ({ machineType, listed }: ResolvedInstanceTemplate): string[] =>
  listed?.map((one) => one.machineType.name) ?? [machineType.name];

const describeOffered = (resolved: ResolvedInstanceTemplate): string =>
  `New VMs are ${offeredBy(resolved).join(" or ")}.`;

/** Set where no zone offers one of the group's types. That is no zone's fault. */
function whyTypeIsUnknown(
  { spec, failures }: GcpGroup,
  resolved: ResolvedInstanceTemplate,
): string | undefined {
  const unknown = spec.machineTypes?.filter((name) => !offeredBy(resolved).includes(name)) ?? [];
  // A zone that cannot be read may offer it.
  if (unknown.length === 0 || spec.zones.some((zone) => failures.has(zone))) return undefined;
  return [...unofferedTypes(spec, unknown), describeOffered(resolved)].join(" ");
}

function describeLackingZones(cloud: GcpGroup): string[] {
  const { resolved, error, lackingZones } = cloud.template;
  if (lackingZones.length === 0) return [];
  if (!resolved) return [messageOf(error)];
  const unknown = whyTypeIsUnknown(cloud, resolved);
  if (unknown) return [unknown];
  const types = offeredBy(resolved).join(" or ");
  return lackingZones.map((zone) => `${zone} does not offer ${types}. Remove it from spec.gcp.zones.`);
}

/** Shows a wrong template at once, and not only when the first VM is needed. */
export const checkTemplate: SubReconciler<GcpGroup> = {
  condition: CONDITIONS.template,
  plan({ cloud }) {
    const { resolved, error } = cloud.template;
    if (error || !resolved) return { condition: conditionOf(error) };
    const unknown = whyTypeIsUnknown(cloud, resolved);
    if (unknown) return { condition: conditionFalse("NoMachineType", unknown) };
    const keepsDisk = resolved.properties.disks?.some(
      ({ autoDelete, initializeParams }) => initializeParams && !autoDelete,
    );
    const caveat = keepsDisk
      ? " A disk of each outlives it, and is billed: set autoDelete in the template."
      : "";
    return {
      condition: conditionTrue(keepsDisk ? "KeepsDisks" : "Found", describeOffered(resolved) + caveat),
    };
  },
};

/** With no zone to read, the group is not found. The reconcile goes on, so that its pods go to another group. */
export const requireZone: SubReconciler<GcpGroup> = {
  condition: CONDITIONS.found,
  plan({ cloud: { spec, failures } }) {
    if (spec.zones.every((zone) => failures.has(zone))) rethrowTerminal(failures.get(spec.zones[0] ?? ""));
    return {};
  },
};

export const reportZones: SubReconciler<GcpGroup> = {
  condition: CONDITIONS.zones,
  plan({ cloud, status, now }) {
    const { spec, failures, unreadZones } = cloud;
    const records = status.ledger?.gcp?.zones ?? {};
    const problems = [
      ...[...failures].sort().map(([zone, error]) => ({
        reason: isTransient(error) ? RETRYING : error.reason,
        text: `${zone} cannot be read, so it gets no new VM and loses none: ${error.message}`,
      })),
      ...describeLackingZones(cloud).map((text) => ({ reason: "NoMachineType", text })),
      ...[...spec.zones, ...(cloud.usablePlacements ?? []).map(placementKey)]
        .filter((zone) => isBackedOff(records, zone, now))
        .map((zone) => ({
          reason: "LaunchFailed",
          text: `${zone} is skipped until ${kubeTime(records[zone]?.until ?? 0)}. ${records[zone]?.why ?? ""}`,
        })),
    ];
    const [first] = problems;
    const texts = problems.slice(0, 3).map(({ text }) => text);
    return {
      condition: first
        ? conditionFalse(first.reason, texts.join(" ").trim())
        : conditionTrue("Usable", "No zone is skipped."),
      requeueAfterMs: unreadZones.length > 0 ? 5 * SECOND : undefined,
    };
  },
};

/** Annotates each Node with its VM's preemption notice, as Compute Engine may not have granted what was asked for. */
export const annotateNotices = ({ kube, cache, signal, dryRun }: LeaderContext): SubReconciler<GcpGroup> => ({
  condition: CONDITIONS.nodes,
  plan({ cloud, machines }) {
    const due = machines.flatMap(({ id, node }) => {
      const seconds = Number(cloud.vms.get(id)?.scheduling?.preemptionNoticeDuration?.seconds);
      const value = seconds > 0 ? `${seconds}s` : undefined;
      return node && cloud.vms.has(id) && node.metadata.annotations?.[PREEMPTION_NOTICE] !== value
        ? { node, value }
        : [];
    });
    const annotate = (): Promise<void> =>
      eachOf(due.slice(0, 200), 16, async ({ node, value = null }) => {
        const patch = { metadata: { annotations: { [PREEMPTION_NOTICE]: value } } };
        cache.nodes.observe(
          await kube.update(NODES, node.metadata.name, () => patch, { known: node, signal }),
        );
      });
    return dryRun ? {} : { calls: [annotate] };
  },
});

/** An Auto Scaling group has a size of its own to fall back on. These VMs have none. */
export const requireSize: SubReconciler<GcpGroup> = {
  condition: CONDITIONS.sized,
  plan: ({ group }) =>
    isSized(group)
      ? {}
      : {
          condition: conditionFalse(
            "NoSize",
            "No VM is created or replaced. Set spec.replicas or spec.autoscaling.",
          ),
        },
};

export const revokeTokens = (tokens: JoinTokens, signal: AbortSignal): SubReconciler<GcpGroup> => ({
  condition: CONDITIONS.joinTokens,
  plan({ cloud, machines, now }) {
    const unneeded = machines
      .filter((machine) => isNodeReady(machine.node) || !isMember(machine))
      .flatMap(({ id }) => cloud.vms.get(id) ?? [])
      .map((vm) => liveTokenIdOf(vm, now));
    return {
      calls: [() => eachOf([...unneeded, ...cloud.unusedTokenIds], 10, (id) => tokens.revoke(id, signal))],
      condition:
        cloud.spec.join === "BootstrapToken"
          ? conditionTrue("Removed", "The tokens of the VMs that have joined are removed.")
          : undefined,
    };
  },
});

export const reportDeletions: SubReconciler<GcpGroup> = {
  condition: CONDITIONS.deletions,
  plan({ status }) {
    const stuck = status.ledger?.gcp?.deletions?.find(({ failure }) => failure);
    if (!stuck) return {};
    const message = `${stuck.name} could not be deleted, and is tried again. ${stuck.failure?.why}`;
    return { condition: conditionFalse("DeleteFailed", message) };
  },
};
