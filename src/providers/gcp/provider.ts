import type { CloudMachine } from "../../api/node-group.ts";
import { parseProviderId } from "../../api/provider-id.ts";
import type { Compute } from "./client/compute.ts";
import { rethrowExplained } from "./client/errors.ts";
import { isGoingOff, isOff } from "./client/resources.ts";
import type { Power } from "../../inventory/cloud-group.ts";
import { eachOf } from "../../runtime/collections.ts";
import { SECOND } from "../../runtime/time.ts";
import type { LeaderContext } from "../context.ts";
import type { Provider } from "../provider.ts";
import { settle } from "./vms/accounting.ts";
import { adoptVms } from "./vms/adoption.ts";
import { Blueprints } from "./vms/blueprints.ts";
import { clusterOf } from "./vms/cluster.ts";
import { JoinTokens } from "./vms/join-tokens.ts";
import { launch } from "./vms/launcher.ts";
import { VmReader } from "./vms/reader.ts";
import type { GcpGroup } from "./vms/reading.ts";
import { remove } from "./vms/remover.ts";
import { shapeOf } from "./vms/shape.ts";
import {
  announceNotices,
  checkTemplate,
  reportDeletions,
  reportZones,
  requireSize,
  requireZone,
  revokeTokens,
} from "./vms/steps.ts";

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
export function gcpProvider(term: LeaderContext, compute: Compute): Provider<GcpGroup> {
  const { cache, kube, log, clock } = term;
  const blueprints = new Blueprints(compute, clock);
  const reader = new VmReader({ compute, blueprints, cluster: clusterOf(term), cache, log, clock });
  const tokens = new JoinTokens(kube, clock);
  return {
    read: (group, signal) => reader.read(group, signal).catch(rethrowExplained),
    async shape({ spec, template: { blueprint, error } }) {
      if (!blueprint) throw error;
      return shapeOf(spec, blueprint);
    },
    account: async (pass, ledger) => settle(pass, ledger),

    async resize(pass) {
      // Launches go first, as a replacement is the more urgent. Neither's failure holds up the other.
      const parts = [() => launch(pass, { compute, blueprints, tokens }), () => remove(pass, compute)];
      await eachOf(parts, 1, (part) => part()).catch(rethrowExplained);
      const { launches = [], deletions = [] } = pass.ledger.gcp ?? {};
      const underWay = [...launches, ...deletions.filter(({ failure }) => !failure)];
      if (underWay.some(({ zone }) => !pass.cloud.unreadZones.includes(zone))) pass.againIn(FOLLOW_MS);
    },

    steps: [
      requireZone,
      requireSize,
      checkTemplate,
      reportZones,
      announceNotices,
      adoptVms(compute),
      revokeTokens(tokens),
      reportDeletions,
    ],

    async power(machines, signal) {
      const powers = new Map<string, Power>();
      await eachOf(machines, 10, async (machine) =>
        powers.set(machine.id, await powerOf(compute, machine, signal)),
      ).catch((error) => {
        // A machine that is left out is left alone, so one zone's silence holds up no other's Nodes.
        if (powers.size === 0) rethrowExplained(error);
      });
      return powers;
    },

    // Under `Delete` the group has been sized to nothing by now. Under `Retain` the labels stay, for adoption.
    async release({ group, cloud }) {
      reader.forget(group);
      blueprints.forget(cloud.spec);
    },
  };
}
