// Small objects for the tests of the inventory and the ledger.

import type { Ledger, Removal } from "../../api/ledger.ts";
import { ANNOTATIONS, LABELS } from "../../api/marks.ts";
import type { CloudMachine, NodeGroup } from "../../api/node-group.ts";
import { nodeGroupSpec } from "../../api/node-group-spec.ts";
import type { Node } from "../../api/objects.ts";
import { machineKeyOf } from "../../api/provider-id.ts";
import type { NodeLookup } from "../inventory.ts";

export const NOW = Date.parse("2026-01-01T12:00:00Z");

const metadataOf = (name: string): Node["metadata"] => ({
  name,
  uid: name,
  resourceVersion: "1",
  generation: 1,
});

export const idOf = (serial: number): string => `i-${String(serial).padStart(8, "0")}`;

export function machine(serial: number, fields: Partial<CloudMachine> = {}): CloudMachine {
  const { zone = "a" } = fields;
  const id = idOf(serial);
  return {
    id,
    providerId: `aws:///${zone}/${id}`,
    zone,
    state: "running",
    cloudState: "InService",
    ...fields,
  };
}

interface NodeOptions {
  ready?: boolean;
  /** How long ago its Ready condition changed. */
  forMs?: number;
  labelled?: boolean;
  taint?: string;
  /** The reason of a drain that its agent has recorded. */
  notice?: string;
  deadline?: string;
  drained?: boolean;
}

export function node(serial: number, options: NodeOptions = {}): Node {
  const { ready = true, forMs = 0, labelled = true, taint, notice, deadline, drained } = options;
  const notices = [{ reason: notice, eventId: "event", action: "drain", deadline, drained }];
  const lastTransitionTime = new Date(NOW - forMs).toISOString();
  return {
    metadata: {
      ...metadataOf(`node-${serial}`),
      labels: labelled ? { [LABELS.nodeGroup]: "workers" } : {},
      annotations: notice ? { [ANNOTATIONS.agentRecord]: JSON.stringify({ v: 1, notices }) } : {},
    },
    spec: {
      providerID: `aws:///a/${idOf(serial)}`,
      taints: taint ? [{ key: taint, effect: "NoSchedule" }] : [],
    },
    status: { conditions: [{ type: "Ready", status: ready ? "True" : "Unknown", lastTransitionTime }] },
  };
}

export const lookup = (nodes: readonly Node[]): NodeLookup => ({
  nodesOfMachine: (key) => nodes.filter((one) => machineKeyOf(one) === key),
  nodesOfGroup: (name) => nodes.filter(({ metadata }) => metadata.labels?.[LABELS.nodeGroup] === name),
});

export const group = (spec: object = {}, status: NodeGroup["status"] = {}): NodeGroup => ({
  metadata: metadataOf("workers"),
  spec: nodeGroupSpec.parse({ aws: { autoScalingGroup: "workers" }, ...spec }),
  status,
});

export const removal = (serial: number, fields: Partial<Removal> = {}): Removal => ({
  id: idOf(serial),
  reason: "Unneeded",
  why: "it is idle",
  since: NOW,
  state: "Draining",
  surge: true,
  ...((fields.reason ?? "Unneeded") === "Unneeded" && { lowersTarget: true, reusable: true }),
  ...fields,
});

export const ledger = (target: number, fields: Partial<Ledger> = {}): Ledger => ({
  version: 2,
  target,
  removals: [],
  ...fields,
});
