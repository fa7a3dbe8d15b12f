import type { Pod } from "../api/objects.ts";
import type { KubeClient, Page } from "../kube/client.ts";
import { collectionPath, PODS } from "../kube/resources.ts";
import { batched } from "../runtime/batch.ts";
import { SECOND } from "../runtime/time.ts";

/** With this many lists awaited, the next ones gather. */
const SHARE_FROM = 8;
const GATHER_MS = 200;
/** Reading this many pods costs about as much as a call of its own. */
const PODS_PER_CALL = 50;
/** A list of this many takes well under a second. */
const SHORT_LIST = 2000;
const PAGE_TIMEOUT_MS = 10 * SECOND;

/**
 * Lists a node's pods, always by a read that began after the question. Before Kubernetes 1.31, or on an older etcd,
 * each such list scans every pod. So in a burst, one list of them all answers many drains, unless it is too long.
 */
export class PodLists {
  readonly #kube: KubeClient;
  readonly #shared: (nodeName: string) => Promise<Pod[] | undefined>;
  #awaited = 0;

  constructor(kube: KubeClient, signal: AbortSignal) {
    this.#kube = kube;
    this.#shared = batched({
      waitMs: GATHER_MS,
      maxKeys: Infinity,
      oneAtATime: true,
      // Each drain then asks for itself, and reports its own failure.
      fetch: (nodeNames) => this.#listAll(nodeNames, signal).catch(() => new Map()),
    });
  }

  async on(nodeName: string, signal: AbortSignal): Promise<Pod[]> {
    const isBurst = this.#awaited++ >= SHARE_FROM;
    try {
      const shared = isBurst ? await this.#shared(nodeName) : undefined;
      return shared ?? (await this.#kube.list(PODS, { fieldSelector: `spec.nodeName=${nodeName}`, signal }));
    } finally {
      this.#awaited--;
    }
  }

  /** Has no entries where separate lists are cheaper. */
  async #listAll(nodeNames: string[], signal: AbortSignal): Promise<Map<string, Pod[]>> {
    const options = { signal, timeoutMs: PAGE_TIMEOUT_MS };
    const probe = { ...options, method: "GET" as const, path: collectionPath(PODS), query: { limit: 1 } };
    const { metadata } = await this.#kube.request<Page<Pod>>(probe);
    const more = metadata.continue ? (metadata.remainingItemCount ?? Infinity) : 0;
    if (more > Math.max(SHORT_LIST, nodeNames.length * PODS_PER_CALL)) return new Map();

    const podsOn = new Map(nodeNames.map((name): [string, Pod[]] => [name, []]));
    for await (const { items } of this.#kube.pages(PODS, options))
      for (const pod of items) podsOn.get(pod.spec?.nodeName ?? "")?.push(pod);
    return podsOn;
  }
}
