import type { Deletion, GroupQuery, NodeReference, Resize } from "./messages.ts";
import type { Provider } from "./provider.ts";
import { Refusal } from "./refusal.ts";
import { describeGroup, targetSize } from "./served-group.ts";
import { templateNode } from "./template-node.ts";
import { encodeNode } from "./wire.ts";

/** `signal` aborts once the call's time is up. With no result, the answer is the empty message. */
export type Handler = (request: never, signal: AbortSignal) => unknown;

const unimplemented = (why: string) => (): never => {
  throw new Refusal("UNIMPLEMENTED", why);
};

/** By the name of the method. */
export function handlersOf(provider: Provider, gpuLabel: string): Record<string, Handler> {
  const fromCache =
    (handler: Handler): Handler =>
    async (request, signal) => {
      await provider.requireCurrent();
      return handler(request, signal);
    };

  const template = async ({ id }: GroupQuery): Promise<object> => {
    const [first] = (await provider.read(id)).object.status?.templates ?? [];
    // Any other status would end cluster-autoscaler's loop for all groups.
    if (!first) throw new Refusal("UNIMPLEMENTED", `NodeGroup ${id} has no template yet; see its conditions`);
    const nodeInfo = templateNode(id, first);
    return { nodeInfo, nodeBytes: encodeNode(nodeInfo) };
  };

  const gpuTypes = (): string[] =>
    provider.groups().flatMap(({ object }) => object.status?.templates?.[0]?.labels[gpuLabel] ?? []);

  return {
    // A failure here makes cluster-autoscaler skip this loop.
    Refresh: () => provider.requireCurrent(),
    Cleanup: () => {},
    NodeGroups: fromCache(() => ({
      nodeGroups: provider.groups().map((group) => describeGroup(group, Date.now())),
    })),
    NodeGroupForNode: fromCache(({ node }: { node: NodeReference | null }) => ({
      nodeGroup: (node && provider.groupOf(node)) ?? {},
    })),
    NodeGroupTargetSize: async ({ id }: GroupQuery) => ({
      targetSize: targetSize(await provider.read(id), Date.now()),
    }),
    NodeGroupNodes: fromCache(async ({ id }: GroupQuery) => ({ instances: await provider.instances(id) })),
    NodeGroupTemplateNodeInfo: template,
    NodeGroupIncreaseSize: (request: Resize, signal) => provider.increase(request, signal),
    NodeGroupDecreaseTargetSize: (request: Resize, signal) => provider.decrease(request, signal),
    NodeGroupDeleteNodes: fromCache((request: Deletion, signal) => provider.delete(request, signal)),
    GPULabel: () => ({ label: gpuLabel }),
    GetAvailableGPUTypes: fromCache(() => ({
      gpuTypes: Object.fromEntries(gpuTypes().map((type) => [type, {}])),
    })),
    // An answer would replace all of cluster-autoscaler's options, even those that the protocol cannot carry.
    NodeGroupGetOptions: unimplemented("cluster-autoscaler's own flags apply to every group"),
    PricingNodePrice: unimplemented("nodetide serves no prices"),
    PricingPodPrice: unimplemented("nodetide serves no prices"),
  };
}
