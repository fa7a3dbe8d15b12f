import { type KubeObject, keyOf } from "../api/objects.ts";

/** `current` is undefined for a deletion, `previous` for an addition. */
type Listener<T> = (current: T | undefined, previous: T | undefined) => void;

/** The latest known objects of one kind, by `namespace/name`. */
export class Store<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #listeners = new Set<Listener<T>>();

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  /** Listeners must not throw. One that has a `signal` is dropped when it aborts. */
  onChange(listener: Listener<T>, signal?: AbortSignal): void {
    if (signal?.aborted) return;
    this.#listeners.add(listener);
    signal?.addEventListener("abort", () => this.#listeners.delete(listener), { once: true });
  }

  /** A look-up by another key, kept current. */
  index(keyFor: (object: T) => string | undefined, signal?: AbortSignal): (key: string) => T[] {
    const buckets = new Map<string | undefined, Set<T>>();
    const move: Listener<T> = (current, previous) => {
      const from = previous && keyFor(previous);
      if (previous && buckets.get(from)?.delete(previous) && buckets.get(from)?.size === 0)
        buckets.delete(from);
      const to = current && keyFor(current);
      if (current && to) buckets.set(to, (buckets.get(to) ?? new Set<T>()).add(current));
    };
    for (const object of this.#objects.values()) move(object, undefined);
    this.onChange(move, signal);
    return (key) => [...(buckets.get(key) ?? [])];
  }

  protected set(object: T): void {
    const known = this.#objects.get(keyOf(object));
    if (known?.metadata.resourceVersion !== object.metadata.resourceVersion) this.put(object);
  }

  protected put(object: T): void {
    const key = keyOf(object);
    const previous = this.#objects.get(key);
    this.#objects.set(key, object);
    for (const listener of this.#listeners) listener(object, previous);
  }

  protected remove(key: string): void {
    const previous = this.#objects.get(key);
    if (!this.#objects.delete(key)) return;
    for (const listener of this.#listeners) listener(undefined, previous);
  }
}
