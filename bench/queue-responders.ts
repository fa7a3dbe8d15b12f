// Who answers a burst: nodetide, the peer, or the bare API calls.
import { eachOf } from "../src/runtime/collections.ts";
import type { Env } from "../src/sandbox/environment.ts";
import type { Service } from "../src/sandbox/service.ts";
import { DRAIN_HOOK, retry } from "../test/support/sandbox.ts";
import { cordon, evict } from "./bare-calls.ts";
import { startHandler } from "./peers.ts";
import { type Fleet, until } from "./queue-fleet.ts";
import type { Bench } from "./with-sandbox.ts";

/** As many as the controller has connections. */
const AT_ONCE = 32;

export async function startReplicas(bench: Bench, env: Env, withStandby = false): Promise<Service[]> {
  const start = async (sign: string) => {
    const replica = await bench.startNodetide(["controller"], { env });
    await until(() => replica.logs().includes(sign));
    return replica;
  };
  const leader = await start("Reading the queue");
  return withStandby ? [leader, await start("Starting the controller")] : [leader];
}

export function startQueueHandler(bench: Bench, path: string, env: Env): Promise<Service> {
  // The handler wants the name of its own node in this mode too.
  const settings = { ...env, ENABLE_SQS_TERMINATION_DRAINING: "true", NODE_NAME: "elsewhere" };
  const isReading = () => bench.aws.calls.some(({ action }) => action === "sqs:ReceiveMessage");
  return startHandler(bench, path, settings, isReading);
}

/** Knows the machines beforehand, so it looks nothing up, and reads the queue only to empty it. */
export async function answerWithBareCalls(bench: Bench, fleet: Fleet): Promise<void> {
  const { kube, sqs } = bench;
  await eachOf(fleet.machines, AT_ONCE, ({ nodeName }) => cordon(kube, nodeName));
  await eachOf(await fleet.pods(), AT_ONCE, (pod) => evict(kube, pod));
  await until(async () => (await fleet.pods()).length === 0);

  const hook = { AutoScalingGroupName: fleet.name, LifecycleHookName: DRAIN_HOOK };
  const complete = (InstanceId: string) =>
    bench.autoScaling.completeLifecycleAction({ ...hook, InstanceId, LifecycleActionResult: "CONTINUE" });
  await eachOf(fleet.hooked, AT_ONCE, ({ id }) => retry(() => complete(id)));

  const QueueUrl = fleet.queue.url;
  while ((await fleet.queue.size()) > 0) {
    const { Messages = [] } = await sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10 });
    const Entries = Messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
    if (Entries.length > 0) await sqs.deleteMessageBatch({ QueueUrl, Entries });
  }
}
