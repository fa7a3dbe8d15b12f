/** However large the cluster and however many look, reporting takes about a tenth of the controller's time. */
const REST = 10;

/** Repeats `make`'s last answer until it is `minMs` old, or longer if it was costly. */
export function throttled<T>(make: (previous: T | undefined) => T, minMs: number): () => T {
  let last: { value: T; until: number } | undefined;
  return () => {
    const started = performance.now();
    if (last && started < last.until) return last.value;
    const value = make(last?.value);
    const ended = performance.now();
    last = { value, until: ended + Math.max(minMs, (ended - started) * REST) };
    return value;
  };
}
