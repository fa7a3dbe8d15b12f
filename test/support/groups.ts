import { LABELS } from "../../src/api/marks.ts";
import type { Node } from "../../src/api/objects.ts";
import { EVENTS, NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import type { GroupOptions } from "../../src/sandbox/auto-scaling-groups.ts";
import type { PodOptions } from "../../src/sandbox/manifests.ts";
import { CONTROLLER, deployment, nodeGroup, retry, type startSandbox, waitFor } from "./sandbox.ts";

/** The controller's waits, cut down to the simulation's pace. */
export const BRISK = { NODETIDE_CLOUD_SETTLE_TIME: "3s", NODETIDE_RESYNC_INTERVAL: "2s" };

/** More than half of an m5.large, so each such pod needs a node of its own. */
export const BIG = "1200m";

/** Wait for it: Kubernetes lifts a cordon's taint a moment after the cordon. */
export const isOpen = ({ spec }: Node) => !spec.unschedulable && !spec.taints;

/** One Auto Scaling group and its NodeGroup, both called `name`, in a sandbox that other tests share. */
export function groupIn(sandbox: Awaited<ReturnType<typeof startSandbox>>, name: string) {
  const { kube, aws } = sandbox;
  const object = () => kube.get(NODE_GROUPS, name);
  const instances = (state = /./) => aws.instances(name).filter((one) => state.test(one.lifecycleState));
  const declare = ({ aws: more, ...spec }: { aws?: object; [field: string]: unknown }) =>
    sandbox.apply(nodeGroup(name, { aws: { autoScalingGroup: name, ...more }, ...spec }));
  const desired = async () => (await sandbox.describeGroup(name)).DesiredCapacity;
  const nodes = () => kube.list(NODES, { labelSelector: `${LABELS.nodeGroup}=${name}` });

  return {
    name,
    object,
    instances,
    declare,
    desired,
    nodes,

    async create(options: GroupOptions, spec: Parameters<typeof declare>[0]) {
      await sandbox.createGroup(name, options);
      await declare(spec);
    },

    /** A Deployment, called like the group unless told otherwise, whose pods run in this group only. */
    run: (replicas: number, options: PodOptions = {}, app = name) =>
      sandbox.apply(
        deployment(app, { replicas, cpu: BIG, nodeSelector: { [LABELS.nodeGroup]: name }, ...options }),
      ),

    /** Waits for a condition with this status, and returns it. */
    condition: (type: string, status: "True" | "False", reason?: string) =>
      retry(async () => {
        const { status: { conditions = [] } = {}, metadata } = await object();
        const found = conditions.find(
          (one) => one.type === type && one.observedGeneration === metadata.generation,
        );
        if (found?.status === status && found.reason === (reason ?? found.reason)) return found;
        throw new Error(
          `${name}: ${JSON.stringify(conditions.filter((one) => one.type === type || one.status !== "True"))}`,
        );
      }),

    /** Waits until the cloud, the ledger and the phases all say `size`, with `warm` machines in the pool. */
    settled: (size: number, warm = 0) =>
      retry(async () => {
        const { status = {} } = await object();
        const seen = {
          desired: await desired(),
          inService: instances(/^InService$/).length,
          ready: status.ready,
          warm: status.warm,
          pool: instances(/^Warmed:(Stopped|Running|Hibernated)$/).length,
          all: instances().length,
          removals: status.ledger?.removals.length ?? 0,
        };
        const wanted = {
          desired: size,
          inService: size,
          ready: size,
          warm,
          pool: warm,
          all: size + warm,
          removals: 0,
        };
        if (JSON.stringify(seen) === JSON.stringify(wanted)) return instances(/^InService$/);
        throw new Error(
          `${name} has ${JSON.stringify(seen)}, not ${size}+${warm}: ${JSON.stringify(status.ledger)}`,
        );
      }),

    /** Waits until exactly `count` Nodes are labelled as the group's, which follows its status, and open to pods. */
    openNodes: (count: number) =>
      waitFor(async () => {
        const found = await nodes();
        return found.length === count && found.every(isOpen) && found;
      }),

    /** The controller's calls that changed this group's size, such as `set 3` or `terminate -1`. */
    sizeCalls: (ids: string[] = []) =>
      aws.calls.flatMap(({ action, caller, params, error }) => {
        if (caller !== CONTROLLER || error) return [];
        if (action.endsWith(":SetDesiredCapacity") && params.AutoScalingGroupName === name) {
          return `set ${params.DesiredCapacity}`;
        }
        if (!action.endsWith(":TerminateInstanceInAutoScalingGroup") || !ids.includes(params.InstanceId))
          return [];
        return String(params.ShouldDecrementDesiredCapacity) === "true" ? "terminate -1" : "terminate";
      }),

    /** Waits for an Event with this reason, about this group or the named object. */
    event: (reason: string, about = name) =>
      waitFor(async () => {
        const fieldSelector = `involvedObject.name=${about},reason=${reason}`;
        return (await kube.list(EVENTS, { fieldSelector }))[0];
      }),
  };
}
