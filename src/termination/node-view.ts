import { type Node, versionOf } from "../api/objects.ts";
import type { Store } from "../kube/store.ts";
import { childController } from "../runtime/signals.ts";
import type { Clock } from "../runtime/time.ts";
import type { Context } from "./context.ts";
import { pause } from "./pause.ts";
import type { Watches } from "./watches.ts";

/** One Node, watched only once there is something to wait for. */
export class NodeView {
  readonly #watches: Watches;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  #node: Node;
  #store?: Store<Node>;

  constructor(node: Node, { watches, clock }: Context, signal: AbortSignal) {
    this.#node = node;
    this.#watches = watches;
    this.#clock = clock;
    this.#signal = signal;
  }

  /** Waits for the time that `due` gives, and asks again when the Node or `also` changes. True if it waited. */
  async waitUntil(due: (node: Node) => number, also?: EventTarget): Promise<boolean> {
    this.#signal.throwIfAborted();
    if (due(this.#latest()) <= this.#clock.now()) return false;
    const { name } = this.#node.metadata;
    this.#store ??= this.#watches.node(name, this.#signal);
    while (due(this.#latest()) > this.#clock.now()) {
      const wake = childController(this.#signal);
      this.#store.onChange((node) => node?.metadata.name === name && wake.abort(), wake.signal);
      also?.addEventListener("change", () => wake.abort(), { signal: wake.signal });
      await pause(this.#clock, due(this.#node) - this.#clock.now(), wake.signal);
      wake.abort();
      this.#signal.throwIfAborted();
    }
    return true;
  }

  /** Keeps the later copy: a cache may still be behind our own write. */
  observe(node: Node | undefined): void {
    if (node && versionOf(node) > versionOf(this.#node)) this.#node = node;
  }

  #latest(): Node {
    this.observe(this.#store?.get(this.#node.metadata.name));
    return this.#node;
  }
}
