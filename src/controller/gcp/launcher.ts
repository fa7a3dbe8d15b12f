import { randomUUID } from "node:crypto";
import type { GcpLaunch } from "../../api/gcp-ledger.ts";
import type { Ledger } from "../../api/ledger.ts";
import { launchesHeld } from "../../capacity/backoff.ts";
import type { Compute } from "../../cloud/gcp/compute.ts";
import { hasProblem } from "../../cloud/gcp/errors.ts";
import { isMember, isStaying, type Machine } from "../../inventory/inventory.ts";
import { isForbidden } from "../../kube/errors.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Pass } from "../groups/pass.ts";
import type { Blueprints } from "./blueprints.ts";
import { isUnanswered } from "./calls.ts";
import { idOfToken, type JoinTokens } from "./join-tokens.ts";
import { overridesFor } from "./overrides.ts";
import { newVmName } from "./ownership.ts";
import type { GcpGroup } from "./reading.ts";
import { answerOf, sendAll } from "./sending.ts";
import { chooseZones, openZones } from "./zones.ts";

export interface LauncherDeps {
  compute: Compute;
  blueprints: Blueprints;
  tokens: JoinTokens;
}

/** Bounds the ledger, and what a broken template can waste. */
const MAX_IN_FLIGHT = 100;

/** A machine on its way out keeps its place, unless it was given one on top of the target or has been let go. */
export function shortfall({ target }: Ledger, machines: readonly Machine[]): number {
  const holdsPlace = ({ removal }: Machine): boolean =>
    !removal || (!removal.extra && removal.step !== "sent");
  return target - machines.filter(isMember).filter(holdsPlace).length;
}

async function recordLaunches(pass: Pass<GcpGroup>): Promise<void> {
  const { ledger, machines, cloud, group } = pass;
  const { launches = [], zones: records } = ledger.gcp ?? {};
  const { now } = pass;
  const count = Math.min(shortfall(ledger, machines), MAX_IN_FLIGHT - launches.length);
  if (count <= 0 || launchesHeld(ledger, now)) return;

  const zones = chooseZones(count, {
    open: openZones(cloud.spec.zones, records, now),
    taken: machines.filter(isStaying).map(({ zone }) => zone),
    planned: ledger.plannedZones,
  });
  const added = zones.map((zone) => ({
    name: newVmName(group.metadata.name),
    zone,
    requestId: randomUUID(),
    at: now,
  }));
  const gcp = { ...ledger.gcp, launches: [...launches, ...added] };
  await pass.save({ ledger: { ...ledger, gcp, plannedZones: ledger.plannedZones?.slice(count) } });
  pass.tell("Launching", `Asking for ${added.map(({ name, zone }) => `${name} in ${zone}`).join(", ")}.`);
}

async function insert(
  pass: Pass<GcpGroup>,
  launch: GcpLaunch,
  deps: LauncherDeps,
): Promise<Partial<GcpLaunch>> {
  const { compute, blueprints, tokens } = deps;
  const { spec, ownership } = pass.cloud;
  const { signal } = pass.term;
  const { name, zone, requestId } = launch;
  let joinToken: string | undefined;
  try {
    const blueprint = await blueprints.get(spec, signal);
    // A repeat gets a token of its own, as we cannot read the first. The one that goes unused expires.
    if (spec.join === "BootstrapToken") joinToken = await tokens.mint(name, signal);
    const overrides = overridesFor(spec, blueprint, { name, labels: ownership.labels, joinToken });
    const { project, instanceTemplate: template } = spec;
    const operation = await compute.insertVm({ project, zone, template, requestId, overrides }, signal);
    return { operation: operation?.name, tokenId: idOfToken(joinToken) };
  } catch (error) {
    if (isForbidden(error)) {
      const why = `join: BootstrapToken needs the rights to create and delete Secrets in kube-system. ${messageOf(error)}`;
      return { failure: { reason: "PermissionDenied", why } };
    }
    // An earlier try made it, and the next reading will show it.
    if (hasProblem(error, "AlreadyExists")) return {};
    if (hasProblem(error, "Throttled")) await tokens.revoke(idOfToken(joinToken), signal);
    return { ...answerOf(error), tokenId: idOfToken(joinToken) };
  }
}

/** Records the VMs that the group lacks, and only then asks for them. */
export async function launch(pass: Pass<GcpGroup>, deps: LauncherDeps): Promise<void> {
  await recordLaunches(pass);
  const unanswered = pass.ledger.gcp?.launches?.filter(
    (one) => isUnanswered(one) && !pass.cloud.vms.has(one.name),
  );
  await sendAll(pass, "launches", unanswered ?? [], (one) => insert(pass, one, deps));
}
