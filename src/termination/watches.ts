import type { Budget, KubeObject, Node, Pod } from "../api/objects.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { BUDGETS, NODES, PODS, type Resource } from "../kube/resources.ts";
import type { Store } from "../kube/store.ts";
import { type Log, silentLog } from "../runtime/log.ts";
import { childController } from "../runtime/signals.ts";
import { SECOND } from "../runtime/time.ts";

/** A process's shared informers. For a kind that is left out, each drain opens a watch of its own. */
export interface Caches {
  pods?: Store<Pod>;
  budgets?: Store<Budget>;
  nodes?: Informer<Node>;
}

/** Tells a drain when to look again. What it then acts on, it reads afresh. */
export class Watches {
  readonly #kube: KubeClient;
  readonly #caches: Caches;
  readonly #log: Log;
  readonly #logged = new Set<string>();
  #budgetsForbidden = false;

  constructor(kube: KubeClient, log: Log, caches: Caches = {}) {
    this.#kube = kube;
    this.#log = log;
    this.#caches = caches;
  }

  pods(nodeName: string, signal: AbortSignal): Store<Pod> {
    return this.#caches.pods ?? this.#open(PODS, `spec.nodeName=${nodeName}`, signal);
  }

  node(name: string, signal: AbortSignal): Store<Node> {
    return this.#caches.nodes ?? this.#open(NODES, `metadata.name=${name}`, signal);
  }

  cachedNode(name: string): Node | undefined {
    return this.#caches.nodes?.get(name);
  }

  /** So that the next write starts from this one, however far the watch is behind. */
  observeNode(node: Node | undefined): void {
    this.#caches.nodes?.observe(node);
  }

  /** Undefined where budgets may not be read. */
  budgets(signal: AbortSignal): Store<Budget> | undefined {
    if (this.#caches.budgets || this.#budgetsForbidden) return this.#caches.budgets;
    const scope = childController(signal);
    const informer = this.#open(BUDGETS, undefined, scope.signal);
    void informer.ready.then(() => {
      if (informer.state !== "forbidden") return;
      scope.abort();
      this.#budgetsForbidden = true;
      this.logOnce(
        "Retrying blocked evictions on a timer. With permission to list and watch poddisruptionbudgets, they are retried the moment a budget allows",
      );
    });
    return informer;
  }

  /** For what more permission would bring, which is the same for every drain. */
  logOnce(message: string): void {
    if (!this.#logged.has(message)) this.#log.info(message);
    this.#logged.add(message);
  }

  #open<T extends KubeObject>(
    kind: Resource<T>,
    fieldSelector: string | undefined,
    signal: AbortSignal,
  ): Informer<T> {
    // The drain's own calls report an outage.
    const log = Object.assign(silentLog.child({}), { info: (message: string) => this.logOnce(message) });
    const informer = new Informer(this.#kube, kind, { fieldSelector, log, pollMs: SECOND });
    void informer.run(signal);
    return informer;
  }
}
