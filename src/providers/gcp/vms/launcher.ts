import { randomUUID } from "node:crypto";
import type { GcpLaunch } from "../../../api/gcp-ledger.ts";
import type { Ledger } from "../../../api/ledger.ts";
import { parsePlacement } from "../../../api/placement.ts";
import { isMember, isStaying, type Machine } from "../../../inventory/inventory.ts";
import { beingReplaced } from "../../../inventory/replaced.ts";
import { isForbidden } from "../../../kube/errors.ts";
import { activeBackoff } from "../../../ledger/launch-backoff.ts";
import { isUnsent } from "../../../ledger/ledger.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { ledgerOf } from "../../provider.ts";
import type { Compute } from "../client/compute.ts";
import { hasReason } from "../client/errors.ts";
import type { Operation } from "../client/resources.ts";
import type { InstanceTemplates } from "./instance-templates.ts";
import { idOfToken, type JoinTokens } from "./join-tokens.ts";
import { availablePlacements, choosePlacement, successorOf, typeNamed } from "./machine-types.ts";
import { isUnanswered } from "./operations.ts";
import { asksForNotice, asType, overridesFor, type ResolvedInstanceTemplate } from "./overrides.ts";
import { newVmName } from "./ownership.ts";
import type { GcpPlan, GcpState } from "./reading.ts";
import { answerOf, sendAll } from "./send.ts";
import { availableZones, chooseZones } from "./zones.ts";

export interface LauncherDeps {
  compute: Compute;
  templates: InstanceTemplates;
  tokens: JoinTokens;
  signal: AbortSignal;
}

/** Bounds the ledger, and what a broken template can waste. */
const MAX_IN_FLIGHT = 100;

/** A machine that is being removed still counts, unless it is surge or its deletion has been sent. */
export function shortfall({ target }: Ledger, machines: readonly Machine[]): number {
  const counts = ({ removal }: Machine): boolean => !removal || (!removal.surge && isUnsent(removal));
  return target - machines.filter(isMember).filter(counts).length;
}

function launchesDue(state: GcpState): number {
  const { machines, cloud, now } = state;
  const ledger = ledgerOf(state);
  if (cloud.cannotGrow || activeBackoff(ledger, now)) return 0;
  const inFlight = ledger.gcp?.launches?.filter(({ zone }) => !cloud.unreadZones.includes(zone)) ?? [];
  return Math.min(shortfall(ledger, machines), MAX_IN_FLIGHT - inFlight.length);
}

/** A launch for which no type was planned is like the machine that it replaces, or else of the cheapest type. */
function chooseLaunches(
  state: GcpState,
  count: number,
): Pick<GcpLaunch, "zone" | "machineType" | "planned">[] {
  const { group, status, machines, cloud, now } = state;
  const { plannedZones = [], gcp } = ledgerOf(state);
  const planned = plannedZones.map(parsePlacement);
  const taken = machines.filter(isStaying).map(({ zone }) => zone);
  const all = cloud.usablePlacements ?? [];
  if (all.length === 0) {
    const open = availableZones(cloud.usableZones, gcp?.zones, now);
    return chooseZones(count, { open, taken, planned: planned.map(({ zone }) => zone) }).map((zone) => ({
      zone,
    }));
  }
  const open = availablePlacements(all, gcp?.zones, now);
  const successors = beingReplaced(machines).map((machine) => successorOf(machine, all));
  // cluster-autoscaler has been promised a machine of the smallest type.
  const least = group.spec.autoscaling?.engine === "ClusterAutoscaler" ? open[0]?.machineType : undefined;
  return Array.from({ length: count }, (_, index) => {
    const { zone, instanceType } = planned[index] ?? {};
    const type = typeNamed(all, instanceType);
    const wanted = type ?? successors.shift() ?? least;
    const choice = choosePlacement(open, { wanted, zone, taken, prices: status.prices });
    taken.push(choice.zone);
    return { ...choice, planned: type && plannedZones[index] };
  });
}

function recordLaunches(state: GcpState, count: number): GcpPlan {
  const { group, now } = state;
  const ledger = ledgerOf(state);
  const { launches = [] } = ledger.gcp ?? {};
  const added = chooseLaunches(state, count).map((choice) => ({
    name: newVmName(group.metadata.name),
    ...choice,
    requestId: randomUUID(),
    at: now,
  }));
  const gcp = { ...ledger.gcp, launches: [...launches, ...added] };
  const message = `Asking for ${added.map(({ name, zone, machineType }) => `${name}${machineType ? ` (${machineType})` : ""} in ${zone}`).join(", ")}.`;
  return {
    status: { ledger: { ...ledger, gcp, plannedZones: ledger.plannedZones?.slice(count) } },
    events: [{ reason: "Launching", message }],
  };
}

type InsertDeps = LauncherDeps & { resolved: ResolvedInstanceTemplate };

async function insertVm(
  state: GcpState,
  launch: GcpLaunch,
  { compute, signal, resolved }: InsertDeps,
  joinToken: string | undefined,
): Promise<Operation | undefined> {
  const { spec, ownership } = state.cloud;
  const { name, zone, requestId, machineType } = launch;
  const send = (longNotice: boolean): Promise<Operation | undefined> => {
    const overrides = overridesFor(spec, asType(resolved, machineType), {
      name,
      labels: ownership.labels,
      joinToken,
      longNotice,
    });
    if (machineType) overrides.machineType = `zones/${zone}/machineTypes/${machineType}`;
    const { project, instanceTemplate: template } = spec;
    return compute.insertVm({ project, zone, template, requestId, overrides }, signal);
  };
  const longNotice = spec.provisioningModel === "Spot" && asksForNotice(launch, ledgerOf(state).gcp);
  return send(longNotice).catch((error) => {
    // Google does not say how it refuses the preview. A refused insert has made nothing, so this is safe.
    if (longNotice && hasReason(error, "Refused", "PermissionDenied")) return send(false);
    throw error;
  });
}

async function insert(state: GcpState, launch: GcpLaunch, deps: InsertDeps): Promise<Partial<GcpLaunch>> {
  const { tokens, signal } = deps;
  let joinToken: string | undefined;
  try {
    // A repeat gets a token of its own, as we cannot read the first. The one that goes unused expires.
    if (state.cloud.spec.join === "BootstrapToken") joinToken = await tokens.create(launch.name, signal);
    const operation = await insertVm(state, launch, deps, joinToken);
    return { operation: operation?.name, tokenId: idOfToken(joinToken) };
  } catch (error) {
    if (isForbidden(error)) {
      const why = `join: BootstrapToken needs the rights to create and delete Secrets in kube-system. ${messageOf(error)}`;
      return { failure: { reason: "PermissionDenied", why } };
    }
    // An earlier try made it, and the next reading will show it.
    if (hasReason(error, "AlreadyExists")) return {};
    if (hasReason(error, "Unavailable") && !signal.aborted) return { trouble: messageOf(error) };
    if (hasReason(error, "Throttled")) await tokens.revoke(idOfToken(joinToken), signal);
    return { ...answerOf(error), tokenId: idOfToken(joinToken) };
  }
}

/** Records the VMs that the group lacks, and only then asks for them. */
export async function planLaunches(state: GcpState, deps: LauncherDeps): Promise<GcpPlan> {
  const { spec, template, vms, usableZones } = state.cloud;
  const { resolved } = template;
  if (!resolved || template.error) return {};
  const send = (current: GcpState): Promise<GcpPlan> => {
    const ledger = ledgerOf(current);
    const unanswered = (ledger.gcp?.launches ?? []).filter(
      (one) => isUnanswered(one) && !vms.has(one.name) && usableZones.includes(one.zone),
    );
    // The group may have shrunk, or filled a launch's place while its zone did not answer. Such a launch lapses.
    const unwanted = Math.max(0, -shortfall(ledger, current.machines));
    return sendAll("launches", unanswered.slice(unwanted), (one) =>
      insert(current, one, { ...deps, resolved }),
    );
  };
  const count = launchesDue(state);
  if (count <= 0) return { calls: [send] };
  if (!(await deps.templates.isCurrent(spec, resolved, deps.signal))) return { requeueAfterMs: 0 };
  return { calls: [async (current) => recordLaunches(current, count), send] };
}
