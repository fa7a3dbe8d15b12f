import { computeAs } from "../test/support/compute.ts";
import { gcpGroup, preemptionStorm, watchGcpGroups } from "../test/support/gcp-groups.ts";
import { deployment, waitFor, withEnv } from "../test/support/sandbox.ts";
import { type Figure, median } from "./figure.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const NOTICES = 10;
const PREEMPTIONS = 200;

async function noticeToRequest(sandbox: Bench): Promise<Figure> {
  const { insertsOf, settled } = watchGcpGroups(sandbox);
  const group = "noticed";
  await sandbox.apply(
    gcpGroup(group, { replicas: 1 }),
    deployment(group, { nodeSelector: { "nodetide.io/node-group": group } }),
  );
  const preempted: string[] = [];
  const times: number[] = [];
  while (times.length < NOTICES) {
    const [name] = await settled(group, 1, preempted);
    await sandbox.readyPods(group, 1);
    // An agent is listening once it has read the key.
    await waitFor(() => sandbox.gcp.metadataOf(sandbox.host.find(name).spec.id).maintenanceWatched);
    const asked = insertsOf(group).length;
    const noticedAt = Date.now();
    sandbox.interrupt(name, "preempt");
    preempted.push(name);
    times.push((await waitFor(() => insertsOf(group)[asked])).at - noticedAt);
  }
  await settled(group, 1, preempted);
  return {
    name: "GCE preemption notice to replacement requested",
    value: median(times),
    unit: "ms",
    target: 1000,
    method: `Median of ${NOTICES}, from the metadata key turning TRUE to the insert reaching the simulated API; the slowest took ${Math.max(...times)} ms.`,
  };
}

async function surplusAfterStorm(sandbox: Bench): Promise<Figure> {
  sandbox.setAgents(false);
  sandbox.gcp.settings.preemptionSeconds = 0.5;
  // With no agent a preemption is found by polling, which at its usual pace would make this run last minutes.
  await sandbox.controller.kill();
  const controller = await sandbox.startController(withEnv({ NODETIDE_RESYNC_INTERVAL: "1s" }));
  const { kills, surplusVms } = await preemptionStorm(
    { ...sandbox, controller },
    {
      size: 20,
      preemptions: PREEMPTIONS,
      seed: 1,
    },
  );
  return {
    name: `VMs made beyond one for each of ${PREEMPTIONS} preemptions`,
    value: surplusVms,
    unit: "VMs",
    target: 0,
    method:
      `Two groups of 20 with no agents, and the controller killed ${kills} times in the middle of an insert or a delete. ` +
      "The run fails unless VMs, disks, Nodes and sizes then agree exactly.",
  };
}

/** From the call to its arrival, which is where the figure ends too. */
async function bareInsert({ gcp }: Bench): Promise<number> {
  const times: number[] = [];
  while (times.length < NOTICES) {
    const name = `bare-${times.length}`;
    const sentAt = Date.now();
    await computeAs(gcp).insert({ name });
    times.push(gcp.calls.findLast(({ params }) => params.body?.name === name).at - sentAt);
  }
  return median(times);
}

export const measure = (): Promise<Figure[]> =>
  withSandbox({}, async (sandbox) => {
    sandbox.host.deleteNodeAfterSeconds = undefined;
    const [replaced, surplus] = [await noticeToRequest(sandbox), await surplusAfterStorm(sandbox)];
    // Last, so that its VMs boot during no other measurement.
    return [{ ...replaced, beside: { "a bare instances.insert": await bareInsert(sandbox) } }, surplus];
  });
