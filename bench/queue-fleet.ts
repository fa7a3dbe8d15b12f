// The machines of a burst, their interruptions, and what is still to be done for them.
import { PODS } from "../src/kube/resources.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { MINUTE } from "../src/runtime/time.ts";
import { createEventQueue, MANAGED } from "../src/sandbox/termination-handler.ts";
import { handMadeMachine } from "../test/support/cluster.ts";
import { DRAIN_HOOK, pod, untilPasses } from "../test/support/sandbox.ts";
import type { Bench } from "./with-sandbox.ts";

export type Fleet = Awaited<ReturnType<typeof addFleet>>;

export const until = <T>(check: () => T | Promise<T>) =>
  untilPasses(check, { timeoutMs: 3 * MINUTE, intervalMs: 500 });

/** Machines with a kubelet and one pod each, in a group with a termination hook, and a queue for their events. */
export async function addFleet(bench: Bench, name: string, count: number) {
  const { aws, kube } = bench;
  const queue = await createEventQueue(aws, name, {
    "detail-type": ["EC2 Spot Instance Interruption Warning", "EC2 Instance-terminate Lifecycle Action"],
  });
  await bench.createGroup(name, { size: 0, spot: true, tags: MANAGED, hookSeconds: 3600 });
  const machines = aws.addBareInstances(count, { group: name });
  await eachOf(machines, 20, async ({ id, zone, nodeName }) => {
    await bench.startKubelet(handMadeMachine({ id, zone, nodeName })).joined;
    await bench.apply(pod(`${name}-${id}`, { nodeName, labels: { app: name }, stopSeconds: 1 }));
  });
  const pods = (fieldSelector?: string) => kube.list(PODS, { labelSelector: `app=${name}`, fieldSelector });
  await until(async () => (await pods("status.phase!=Running")).length === 0);
  const hooked = machines.filter((_, index) => index % 2 === 1);

  return {
    name,
    queue,
    machines,
    hooked,
    pods,

    /** Half of the machines get a Spot warning, and the other half a termination hook, all in the same instant. */
    interrupt() {
      for (const [index, { id }] of machines.entries()) if (index % 2 === 0) aws.interrupt(id, "spot");
      for (const { id: InstanceId } of hooked) {
        const input = { InstanceId, ShouldDecrementDesiredCapacity: true };
        void aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", input);
      }
    },

    /** The nodes that have a pod or an open hook. */
    async unfinished(): Promise<string[]> {
      const completed = aws.calls
        .filter(({ action, error }) => action === "autoscaling:CompleteLifecycleAction" && !error)
        .flatMap(({ params }) => (params.LifecycleHookName === DRAIN_HOOK ? params.InstanceId : []));
      const open = hooked.filter(({ id }) => !completed.includes(id)).map(({ nodeName }) => nodeName);
      return [...open, ...(await pods()).map(({ spec }) => spec?.nodeName)];
    },
  };
}
