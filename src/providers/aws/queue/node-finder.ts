import { LABELS } from "../../../api/marks.ts";
import type { Node } from "../../../api/objects.ts";
import { machineKey } from "../../../api/provider-id.ts";
import { isNodeReady } from "../../../inventory/inventory.ts";
import { NODES } from "../../../kube/resources.ts";
import { batched } from "../../../runtime/batch.ts";
import { childController } from "../../../runtime/signals.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import type { LeaderContext } from "../../context.ts";

export interface NodeQuery {
  instanceId: string;
  /** Empty: only the id counts. */
  privateDnsName: string;
}

/** A name counts only on a Node that does not say which machine it is: the next machine may get the address. */
export function matchNode(
  nodes: readonly Node[],
  { instanceId, privateDnsName }: NodeQuery,
): Node | undefined {
  const names = privateDnsName ? [privateDnsName, privateDnsName.split(".")[0]] : [];
  const isNamed = ({ metadata: { name, labels = {} } }: Node): boolean => {
    // Ours comes first: the agent corrects it when another machine takes the Node over.
    const labelled = labels[LABELS.instanceId] ?? labels[LABELS.eksctlInstanceId];
    if (labelled) return labelled === instanceId;
    return [name, labels["kubernetes.io/hostname"]].some((each) => each && names.includes(each));
  };
  return (
    nodes.find((node) => machineKey(node.spec?.providerID) === instanceId) ??
    nodes.find((node) => !machineKey(node.spec?.providerID) && isNamed(node))
  );
}

export class NodeFinder {
  readonly #context: LeaderContext;
  readonly #listAfresh: (key: string) => Promise<Node[] | undefined>;

  constructor(context: LeaderContext) {
    const { kube, signal } = context;
    this.#context = context;
    this.#listAfresh = batched({
      waitMs: SECOND / 2,
      maxKeys: Infinity,
      fetch: async () => new Map([["all", await kube.list(NODES, { signal })]]),
    });
  }

  /** Undefined only if a list that was read after this call has no such Node. */
  async find(query: NodeQuery): Promise<Node | undefined> {
    return this.#cached(query) ?? matchNode((await this.#listAfresh("all")) ?? [], query);
  }

  /** False if the machine has no Ready Node within `ms`. */
  async becomesReady(query: NodeQuery, ms: number): Promise<boolean> {
    const { cache, signal } = this.#context;
    if (isNodeReady(this.#cached(query))) return true;
    const wake = childController(signal);
    cache.nodes.onChange(
      (node) => node && isNodeReady(matchNode([node], query)) && wake.abort(),
      wake.signal,
    );
    await sleep(ms, wake.signal);
    wake.abort();
    return isNodeReady(this.#cached(query));
  }

  #cached(query: NodeQuery): Node | undefined {
    const { cache } = this.#context;
    return cache.nodesOfMachine(query.instanceId)[0] ?? matchNode(cache.nodes.list(), query);
  }
}
