import { setMaxListeners } from "node:events";

/**
 * A controller that also aborts with `parent`. Abort it when done, which unhooks it.
 * On Node.js 20, `AbortSignal.any` keeps a reference in a long-lived parent for ever.
 */
export function childController(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  if (parent?.aborted) child.abort(parent.reason);
  else if (parent) {
    setMaxListeners(0, parent);
    parent.addEventListener("abort", () => child.abort(parent.reason), { signal: child.signal });
  }
  setMaxListeners(0, child.signal);
  return child;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(), { once: true }));
}
