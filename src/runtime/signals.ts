import { setMaxListeners } from "node:events";

/** Shared, because `abort()` would record a stack trace each time. */
const ABORTED = new DOMException("This operation was aborted", "AbortError");

const children = new WeakMap<AbortSignal, Set<AbortController>>();

/** One listener serves them all: adding or removing one walks through the others. */
function childrenOf(parent: AbortSignal): Set<AbortController> {
  const known = children.get(parent);
  if (known) return known;
  const all = new Set<AbortController>();
  children.set(parent, all);
  setMaxListeners(0, parent);
  parent.addEventListener("abort", () => {
    for (const child of all) child.abort(parent.reason);
  });
  return all;
}

class ChildController extends AbortController {
  readonly #siblings?: Set<AbortController>;

  constructor(parent?: AbortSignal) {
    super();
    setMaxListeners(0, this.signal);
    if (parent?.aborted) this.abort(parent.reason);
    else if (parent) this.#siblings = childrenOf(parent).add(this);
  }

  override abort(reason: unknown = ABORTED): void {
    this.#siblings?.delete(this);
    super.abort(reason);
  }
}

/**
 * A controller that also aborts with `parent`. Abort it when done, which unhooks it.
 * On Node.js 20, `AbortSignal.any` keeps a reference in a long-lived parent for ever.
 */
export const childController = (parent?: AbortSignal): AbortController => new ChildController(parent);

export function whenAborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(), { once: true }));
}
