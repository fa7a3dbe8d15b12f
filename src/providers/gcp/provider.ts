import type { CloudMachine } from "../../api/node-group.ts";
import type { Power } from "../../inventory/cloud-group.ts";
import { eachOf } from "../../runtime/collections.ts";
import { SECOND } from "../../runtime/time.ts";
import type { LeaderContext } from "../context.ts";
import { ledgerOf, type Provider } from "../provider.ts";
import type { Compute } from "./client/compute.ts";
import { rethrowTerminal } from "./client/errors.ts";
import { isGoingOff, isOff, vmRefOf } from "./client/resources.ts";
import { gcpPrices } from "./prices.ts";
import { adoptVms } from "./vms/adoption.ts";
import { clusterOf } from "./vms/cluster.ts";
import { InstanceTemplates } from "./vms/instance-templates.ts";
import { JoinTokens } from "./vms/join-tokens.ts";
import { planLaunches } from "./vms/launcher.ts";
import { asType } from "./vms/overrides.ts";
import { VmReader } from "./vms/reader.ts";
import type { GcpGroup, GcpPlan, GcpState } from "./vms/reading.ts";
import { planDeletions } from "./vms/remover.ts";
import { RevisionReader } from "./vms/revision.ts";
import { continueOnError } from "./vms/send.ts";
import { settle } from "./vms/settle.ts";
import { shapeOf } from "./vms/shape.ts";
import {
  annotateNotices,
  checkTemplate,
  reportDeletions,
  reportZones,
  requireSize,
  requireZone,
  revokeTokens,
} from "./vms/sub-reconcilers.ts";

async function pollOperations(state: GcpState): Promise<GcpPlan> {
  const { launches = [], deletions = [] } = ledgerOf(state).gcp ?? {};
  const pending = [...launches, ...deletions.filter(({ failure }) => !failure)];
  return pending.some(({ zone }) => !state.cloud.unreadZones.includes(zone))
    ? { requeueAfterMs: SECOND }
    : {};
}

async function powerOf(compute: Compute, { providerId }: CloudMachine, signal: AbortSignal): Promise<Power> {
  const ref = vmRefOf(providerId);
  if (!ref) throw new Error(`${providerId} is not a Compute Engine VM`);
  const vm = await compute.getVm(ref, signal);
  if (!vm) return "gone";
  if (isOff(vm)) return "stopped";
  return isGoingOff(vm) ? "stopping" : "on";
}

/** A group of VMs that nodetide creates and deletes one by one. Only their labels define the group. */
export function gcpProvider(context: LeaderContext, compute: Compute): Provider<GcpGroup> {
  const { cache, kube, log, clock, signal } = context;
  const templates = new InstanceTemplates(compute, clock);
  const reader = new VmReader({ compute, templates, cluster: clusterOf(context), cache, log, clock });
  const revisions = new RevisionReader(compute, clock);
  const tokens = new JoinTokens(kube, clock);
  return {
    async read(group) {
      const cloud = await reader.read(group, signal).catch(rethrowTerminal);
      return group.spec.renewal ? revisions.addTo(cloud, signal) : cloud;
    },
    async shape({ spec, template: { resolved, error } }, type) {
      if (!resolved) throw error;
      return shapeOf(spec, asType(resolved, type));
    },
    prices: gcpPrices(compute, clock),
    settle: async (state, ledger) => settle(state, ledger),

    // Launches go first, as a replacement is more urgent than a deletion.
    resize: async () => ({
      calls: [
        ...continueOnError([
          (state) => planLaunches(state, { compute, templates, tokens, signal }),
          (state) => planDeletions(state, context, compute),
        ]),
        pollOperations,
      ],
    }),

    subReconcilers: [
      requireZone,
      requireSize,
      checkTemplate,
      reportZones,
      annotateNotices(context),
      adoptVms(context, compute),
      revokeTokens(tokens, signal),
      reportDeletions,
    ],

    async power(machines) {
      const powers = new Map<string, Power>();
      await eachOf(machines, 10, async (machine) =>
        powers.set(machine.id, await powerOf(compute, machine, signal)),
      ).catch((error) => {
        // A machine that is left out keeps its Node, so an unreachable zone does not block the others.
        if (powers.size === 0) rethrowTerminal(error);
      });
      return powers;
    },

    // Under `Delete` the group has been scaled to zero by now. Under `Retain` the labels stay, for adoption.
    async release({ group, cloud }) {
      reader.forget(group);
      revisions.forget(cloud);
      templates.forget(cloud.spec);
      return {};
    },
  };
}
