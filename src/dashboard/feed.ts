import { promisify } from "node:util";
import { constants, gzip } from "node:zlib";
import { type KubeEvent, keyOf } from "../api/objects.ts";
import type { ClusterCache } from "../cluster/cluster-cache.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Informer } from "../kube/informer.ts";
import { explainNode } from "../report/explain-node.ts";
import type { NodeExplanation, Report } from "../report/model.ts";
import { readState, watchEvents } from "../report/read-state.ts";
import { buildReport } from "../report/report.ts";
import type { ClusterState } from "../report/state.ts";
import { throttled } from "../report/throttled.ts";
import type { Log } from "../runtime/log.ts";
import { SECOND } from "../runtime/time.ts";
import { History } from "./history.ts";
import { MAX_POD_WORDS, type PodSearch, type View, wordsOf } from "./protocol.ts";

export interface FeedContext {
  clusterName: string;
  dryRun: boolean;
  cache: ClusterCache;
  kube: KubeClient;
  log: Log;
  signal: AbortSignal;
}

interface Frame {
  report: Report;
  json: string;
  gzipped: Promise<Buffer>;
}

/** What the page shows, made on request and shared by all who look. Pods are not watched before the first request. */
export class Feed {
  readonly frame: () => Frame;
  readonly #replica: FeedContext;
  readonly #planned: () => ClusterState;
  readonly #podNames: () => [node: string, names: string][];
  readonly #events: Informer<KubeEvent>[];

  constructor(replica: FeedContext, sandbox: boolean) {
    this.#replica = replica;
    const { cache, kube, log, signal } = replica;
    this.#events = watchEvents(kube, log, signal);
    const history = new History(cache, this.#events, signal);
    this.frame = throttled(() => {
      const report = buildReport(this.#readState(), history);
      const view: View = { cluster: replica.clusterName, dryRun: replica.dryRun, sandbox, report };
      const json = JSON.stringify(view);
      return { report, json, gzipped: promisify(gzip)(json, { level: constants.Z_BEST_SPEED }) };
    }, SECOND / 2);
    this.#planned = throttled(() => {
      const cluster = this.#readState();
      // Made here, so that its cost sets the pace.
      cluster.plans?.down();
      // A search for savings would hold up the controller's other work.
      return { ...cluster, plans: cluster.plans && { ...cluster.plans, consolidation: undefined } };
    }, SECOND / 2);
    this.#podNames = throttled(
      () =>
        cache.nodes.list().map(({ metadata: { name } }) => [name, cache.podsOn(name).map(keyOf).join(" ")]),
      SECOND,
    );
  }

  searchPods(q: string): PodSearch {
    const hosts = this.#podNames();
    const words = wordsOf(q).slice(0, MAX_POD_WORDS);
    return {
      q,
      nodes: words.map((word) => hosts.flatMap(([node, names]) => (names.includes(word) ? node : []))),
    };
  }

  /** False until Nodes and groups have been read, when no machine can be called gone. */
  get knowsMachines(): boolean {
    const { nodes, groups } = this.#replica.cache;
    return nodes.state !== "starting" && groups.state !== "starting";
  }

  explain(name: string): NodeExplanation | undefined {
    return explainNode(this.#planned(), name);
  }

  #readState(): ClusterState {
    const { cache, dryRun } = this.#replica;
    return readState({ cache, dryRun, workloads: cache.workloads, events: this.#events }, Date.now());
  }
}
