// What the histories of one wave share: a sandbox, and a view of every call and change.

import { Informer } from "../../src/kube/informer.ts";
import { BUDGETS, DEPLOYMENTS, NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { silentLog as log } from "../../src/runtime/log.ts";
import type { CloudCall } from "../../src/sandbox/machine.ts";
import { CONTROLLER, startSandbox } from "../support/sandbox.ts";
import { startEventRelay } from "./event-relay.ts";

/** The Node label by which a history's pods find its groups. */
export const HISTORY_LABEL = "example.com/history";

export type CallListener = (call: CloudCall, moment: "before" | "after") => void | Promise<void>;

export const isWrite = ({ action }: CloudCall) =>
  !/:(Describe|Get|List|ReceiveMessage|ChangeMessageVisibility)|\.(get|list)\w*$/.test(action);

/** All histories look in the same moment, and one copy of a cloud's state serves them. */
function forThisMoment<T>(read: () => T): () => T {
  let value: T | undefined;
  return () => {
    if (!value) queueMicrotask(() => (value = undefined));
    value ??= read();
    return value;
  };
}

export async function setStage(options: Parameters<typeof startSandbox>[0]) {
  const sandbox = await startSandbox({ agents: false, controller: false, env: { GOGC: "400" }, ...options });
  const { kube, signal, aws, gcp } = sandbox;

  const listeners = new Set<CallListener>();
  const announce = (moment: "before" | "after") => async (call: CloudCall) => {
    if (call.caller !== CONTROLLER || !isWrite(call)) return;
    for (const listener of [...listeners]) await listener(call, moment);
  };
  for (const { settings } of [aws, gcp]) {
    Object.assign(settings, { beforeCall: announce("before"), afterCall: announce("after") });
  }

  const trim = (object) => ({ ...object, metadata: { ...object.metadata, managedFields: undefined } });
  const kinds = { nodes: NODES, pods: PODS, groups: NODE_GROUPS, deployments: DEPLOYMENTS, budgets: BUDGETS };
  const watched = Object.fromEntries(
    Object.entries(kinds).map(([name, kind]) => [name, new Informer(kube, kind, { log, trim })]),
  ) as Record<keyof typeof kinds, Informer>;
  for (const informer of Object.values(watched)) void informer.run(signal);

  // The API server spends much of each write on managedFields, until they are cleared. nodetide never reads them.
  for (const name of ["nodes", "groups", "deployments"] as const) {
    const metadata = { managedFields: [{}] };
    watched[name].onChange((object, previous) => {
      if (object && !previous) kube.patch(kinds[name], object.metadata, { metadata }).catch(() => {});
    });
  }

  return {
    sandbox,
    ...watched,
    watched,
    podsOf: watched.pods.index(({ metadata }) => metadata.labels?.app),
    instances: forThisMoment(() => aws.instances()),
    vms: forThisMoment(() => gcp.instances()),
    queueUrl: await startEventRelay(aws, signal),
    /** The faults, each with its time. */
    notes: [] as string[],

    /** Hears the controller's writes to both clouds, and holds each up until it has answered. */
    onWrite(listener: CallListener, until = signal) {
      listeners.add(listener);
      until.addEventListener("abort", () => listeners.delete(listener));
    },
  };
}

export type Stage = Awaited<ReturnType<typeof setStage>>;

/** A stage with nodetide on it, and a way for time to pass. */
export interface World extends Stage {
  /** In the milliseconds of `now`. */
  pace: {
    tickMs: number;
    /** How long no eviction and no launch count as having stopped. */
    quietMs: number;
    /** How long anything that must happen may take. */
    patienceMs: number;
    /** How long a change may be unknown to the controller. */
    unseenMs: number;
    /** How long a condition may lag the truth. */
    staleMs: number;
    /** Within the settle time, as nodetide assumes. */
    listLagSeconds: number;
    scaleDownAfter: string;
    soak: string;
    stopSeconds: number;
  };
  now(): number;
  /** With `hurry`, ticks grow longer while nothing happens. */
  tick(hurry: boolean): Promise<void>;
  /** Ends the leader at once; another takes over. Resolves to whether there was one. */
  crash(): Promise<boolean>;
  /** Runs an agent on this machine from now on. An agent on every machine would cost too much. */
  startAgent(machineId: string): void;
  /** What the controllers and the agents have logged. Each line starts with its time. */
  logLines(): string[];
  close(): Promise<void>;
}

export const stamped = (text: string) => `${new Date().toISOString()} ${text}`;
