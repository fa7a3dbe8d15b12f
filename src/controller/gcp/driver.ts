import type { CloudMachine } from "../../api/node-group.ts";
import { parseProviderId } from "../../api/provider-id.ts";
import type { Compute } from "../../cloud/gcp/compute.ts";
import { rethrowExplained } from "../../cloud/gcp/errors.ts";
import { isGoingOff, isOff } from "../../cloud/gcp/resources.ts";
import type { Power } from "../../cloud/provider.ts";
import { eachOf } from "../../runtime/collections.ts";
import { SECOND } from "../../runtime/time.ts";
import type { Term } from "../context.ts";
import type { GroupDriver } from "../groups/driver.ts";
import { settle } from "./accounting.ts";
import { Blueprints, shapeOf } from "./blueprints.ts";
import { JoinTokens } from "./join-tokens.ts";
import { launch } from "./launcher.ts";
import { VmReader } from "./reader.ts";
import type { GcpGroup } from "./reading.ts";
import { remove } from "./remover.ts";
import { checkTemplate, reportDeletions, requireSize, revokeTokens } from "./steps.ts";

const FOLLOW_MS = SECOND;

async function powerOf(compute: Compute, { providerId }: CloudMachine, signal: AbortSignal): Promise<Power> {
  const id = parseProviderId(providerId);
  if (id?.cloud !== "gcp") throw new Error(`${providerId} is not a Compute Engine VM`);
  const vm = await compute.getVm({ project: id.project, zone: id.zone, name: id.id }, signal);
  if (!vm) return "gone";
  if (isOff(vm)) return "stopped";
  return isGoingOff(vm) ? "stopping" : "on";
}

/** A group of VMs that nodetide creates and deletes one by one. Their labels are all that holds it together. */
export function gcpDriver(
  { clusterName, cache, kube, log, clock }: Term,
  compute: Compute,
): GroupDriver<GcpGroup> {
  const reader = new VmReader({ compute, clusterName, cache, log, clock });
  const blueprints = new Blueprints(compute, clock);
  const tokens = new JoinTokens(kube, clock);
  return {
    read: (group, signal) => reader.read(group, signal).catch(rethrowExplained),
    shape: async ({ spec }, signal) =>
      shapeOf(spec, await blueprints.get(spec, signal).catch(rethrowExplained)),
    account: async ({ cloud, now }, ledger) => settle(cloud, ledger, now),

    async resize(pass) {
      // Launches go first, as a replacement is the more urgent. Neither's failure holds up the other.
      const parts = [() => launch(pass, { compute, blueprints, tokens }), () => remove(pass, compute)];
      await eachOf(parts, 1, (part) => part()).catch(rethrowExplained);
      const { launches = [], deletions = [] } = pass.ledger.gcp ?? {};
      if (launches.length > 0 || deletions.some(({ failure }) => !failure)) pass.againIn(FOLLOW_MS);
    },

    steps: [requireSize, checkTemplate(blueprints), revokeTokens(tokens), reportDeletions],

    async power(machines, signal) {
      const powers = new Map<string, Power>();
      await eachOf(machines, 10, async (machine) =>
        powers.set(machine.id, await powerOf(compute, machine, signal)),
      ).catch(rethrowExplained);
      return powers;
    },

    // Under `Delete` the group has been sized to nothing by now. Under `Retain` the labels stay, for adoption.
    release: async ({ group }) => reader.forget(group),
  };
}
