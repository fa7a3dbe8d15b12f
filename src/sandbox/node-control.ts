import type { Node, Pod, Taint } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import { NODES, objectPath, PODS } from "../kube/resources.ts";
import type { Cluster } from "./cluster.ts";
import { isReady } from "./kubelet/pod-state.ts";
import type { NodeControl } from "./machine.ts";

/** `nameOf` gives the Node of a machine whose kubelet runs. */
export function nodeControl(
  { kube, signal, log }: Cluster,
  nameOf: (machineId: string) => string | undefined,
): NodeControl {
  /** A call that fails counts as not done yet, and the cloud asks again. */
  function onNode<Args extends unknown[]>(
    withoutNode: boolean,
    act: (node: Node, ...args: Args) => Promise<boolean>,
  ) {
    return async (id: string, ...args: Args): Promise<boolean> => {
      try {
        const name = nameOf(id);
        const node = name && (await kube.get(NODES, name, { signal }));
        return node ? await act(node, ...args) : withoutNode;
      } catch (error) {
        if (!signal.aborted) log.debug({ error }, `The cloud could not act on the Node of ${id}.`);
        return false;
      }
    };
  }

  async function change(
    { metadata }: Node,
    spec: { unschedulable?: true | null; taints?: Taint[] },
  ): Promise<true> {
    await kube.patch(
      NODES,
      metadata,
      { metadata: { resourceVersion: metadata.resourceVersion }, spec },
      { signal },
    );
    return true;
  }

  function evict({ metadata }: Pod): Promise<unknown> {
    const { name, namespace } = metadata;
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
    return kube.request({ method: "POST", path: objectPath(PODS, metadata, "eviction"), body, signal });
  }

  return {
    isReady: onNode(false, async (node) => isReady(node)),
    setCordon: onNode(true, (node, on: boolean) => change(node, { unschedulable: on || null })),
    setTaint: onNode(true, (node, taint: Taint, on: boolean) => {
      const others = (node.spec?.taints ?? []).filter(({ key }) => key !== taint.key);
      return change(node, { taints: on ? [...others, taint] : others });
    }),
    evictAll: onNode(true, async ({ metadata }) => {
      const all = await kube.list(PODS, { fieldSelector: `spec.nodeName=${metadata.name}`, signal });
      const pods = all.filter(isWorkload);
      // A budget's refusal leaves the pod for the next round.
      await Promise.allSettled(pods.filter((pod) => !pod.metadata.deletionTimestamp).map(evict));
      return pods.length === 0;
    }),
  };
}
