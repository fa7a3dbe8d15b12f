interface Store<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** One empty list for all, where there would be tens of thousands. */
export const NONE: readonly never[] = [];

/** The value under `key`, made on first use. */
export function remember<Key, Value>(
  store: Store<Key, Value>,
  key: Key,
  make: (key: Key) => NoInfer<Value>,
): Value {
  let value = store.get(key);
  if (value === undefined) {
    value = make(key);
    store.set(key, value);
  }
  return value;
}

/** Forgets everything when full, so a long-lived process does not keep every workload it ever saw. */
export class BoundedCache<Value> extends Map<string, Value> {
  override set(key: string, value: Value): this {
    if (this.size >= 50_000) this.clear();
    return super.set(key, value);
  }
}
