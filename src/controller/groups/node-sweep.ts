// Deletes the Nodes of machines that are off.

import type { Node, Pod } from "../../api/objects.ts";
import type { Power } from "../../cloud/provider.ts";
import type { Machine } from "../../inventory/inventory.ts";
import { isConflict } from "../../kube/errors.ts";
import { NODES, PODS } from "../../kube/resources.ts";
import { eachOf } from "../../runtime/collections.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";
import type { Term } from "../context.ts";
import { freshPodsOn } from "./clearance.ts";
import type { GroupDriver } from "./driver.ts";
import { OUT_OF_SERVICE } from "./node-marks.ts";
import type { Pass } from "./pass.ts";

const PER_PASS = 100;
const DETACH_MS = 2 * MINUTE;

/** A running or hibernated kubelet never registers again, so in those pools the Node stays. */
const seemsOff = ({ state, cloudState }: Machine): boolean =>
  state === "gone" || state === "stopped" || cloudState === "Warmed:Stopped";

export interface Remains {
  node: Node;
  pods: Pod[];
}

/** Read these before asking the cloud: whatever a restarted machine adds afterwards is then left alone. */
export async function remainsOf(term: Term, name: string): Promise<Remains | undefined> {
  const node = await term.kube.get(NODES, name, { signal: term.signal });
  return node && { node, pods: await freshPodsOn(term, name) };
}

/** True while attached volumes are worth waiting for. */
async function isDetaching({ kube, signal }: Term, { metadata, spec, status }: Node): Promise<boolean> {
  if (!status?.volumesAttached?.length) return false;
  const { taints = [] } = spec ?? {};
  const taint = taints.find(({ key }) => key === OUT_OF_SERVICE.key);
  if (taint) return Date.now() - Date.parse(taint.timeAdded ?? "") < DETACH_MS;
  const added = { ...OUT_OF_SERVICE, timeAdded: new Date().toISOString().replace(/\.\d+/, "") };
  const patch = {
    metadata: { resourceVersion: metadata.resourceVersion },
    spec: { taints: [...taints, added] },
  };
  await kube.patch(NODES, metadata.name, patch, { signal });
  return true;
}

/** Deletes the pods, frees the volumes, then deletes the Node. False if it must be tried again. */
export async function clearAway(term: Term, { node, pods }: Remains): Promise<boolean> {
  const { kube, signal } = term;
  const { name, uid, resourceVersion } = node.metadata;
  try {
    await eachOf(pods, 10, ({ metadata }) =>
      kube.delete(PODS, metadata, { preconditions: { uid: metadata.uid }, gracePeriodSeconds: 0, signal }),
    );
    if (await isDetaching(term, node)) return false;
    await kube.delete(NODES, name, { preconditions: { uid, resourceVersion }, signal });
    return true;
  } catch (error) {
    if (isConflict(error)) return false;
    throw error;
  }
}

/** Resolves to what the cloud said of each machine that it was asked about. */
export async function sweepNodes(
  pass: Pass,
  driver: Pick<GroupDriver, "power">,
): Promise<Map<string, Power>> {
  const { term } = pass;
  const suspects = pass.machines.filter((machine) => machine.node && seemsOff(machine)).slice(0, PER_PASS);
  if (suspects.length === 0) return new Map();
  const remains = new Map<Machine, Remains>();
  await eachOf(suspects, 10, async (machine) => {
    const found = await remainsOf(term, machine.node?.metadata.name ?? "");
    if (found && found.node.metadata.uid === machine.node?.metadata.uid) remains.set(machine, found);
  });
  const power = await driver.power(suspects, term.signal);
  const off = [...remains].filter(([{ id }]) => power.get(id) === "stopped" || power.get(id) === "gone");
  await eachOf(off, 10, async ([{ id }, found]) => {
    if (!(await clearAway(term, found))) return pass.againIn(SECOND / 2);
    pass.tell(
      "NodeDeleted",
      `Deleted Node ${found.node.metadata.name}: its machine ${id} is ${power.get(id)}.`,
    );
  });
  return power;
}
