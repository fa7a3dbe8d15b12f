// kube-controller-manager's two waits follow real time, which a stepped history outruns. These follow the steps.

import { NODES, PODS } from "../../src/kube/resources.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { patchStatus } from "../../src/sandbox/kubelet/status.ts";
import { isReady } from "../support/sandbox.ts";
import type { Stage } from "./stage.ts";

const NODE_GRACE_MS = 50 * SECOND;
const POD_COLLECTION_MS = MINUTE;

/** Gives those that have been in every list for `ms`. */
function lasting(ms: number) {
  let since = new Map<string, number>();
  return (objects) => {
    since = new Map(objects.map(({ metadata: { uid } }) => [uid, since.get(uid) ?? Date.now()]));
    return objects.filter(({ metadata: { uid } }) => Date.now() - since.get(uid) >= ms);
  };
}

/** Call what it returns at each step. A write that loses a race is made at the next. */
export function kubernetesTimers({ sandbox: { kube, host }, nodes, pods }: Stage) {
  const silent = lasting(NODE_GRACE_MS);
  const orphaned = lasting(POD_COLLECTION_MS);

  function markSilent({ metadata }) {
    const lastTransitionTime = new Date().toISOString();
    const conditions = [
      { type: "Ready", status: "Unknown", reason: "NodeStatusUnknown", lastTransitionTime },
    ];
    return patchStatus(kube, NODES, { metadata, status: { conditions } });
  }

  return () => {
    const isOff = ({ metadata }) => host.find(metadata.name)?.state !== "running";
    const isOrphan = ({ spec }) => spec.nodeName && !nodes.get(spec.nodeName);
    // The stand-in for the cloud-controller-manager follows real time too.
    const [off, gone] = [[], []];
    for (const node of silent(nodes.list().filter(isOff)))
      (host.find(node.metadata.name) ? off : gone).push(node);
    return Promise.allSettled([
      ...off.filter(isReady).map(markSilent),
      ...gone.map(({ metadata: { name, uid } }) => kube.delete(NODES, name, { preconditions: { uid } })),
      ...orphaned(pods.list().filter(isOrphan)).map(({ metadata }) =>
        kube.delete(PODS, metadata, { gracePeriodSeconds: 0 }),
      ),
    ]);
  };
}
