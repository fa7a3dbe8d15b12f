import { sleep } from "./time.ts";

interface BatchOptions<Value> {
  /** How long the first key waits for others. */
  waitMs: number;
  maxKeys: number;
  /** Keys also gather for as long as the call before theirs lasts. */
  oneAtATime?: boolean;
  fetch(keys: string[]): Promise<Map<string, Value>>;
}

/** Joins look-ups made at about the same time into one call. Each answer is read after it was asked for. */
export function batched<Value>(options: BatchOptions<Value>): (key: string) => Promise<Value | undefined> {
  let open: { keys: Set<string>; values: Promise<Map<string, Value>> } | undefined;
  let latest: Promise<unknown> | undefined;
  const send = async (keys: Set<string>): Promise<Map<string, Value>> => {
    await Promise.all([sleep(options.waitMs), latest]);
    if (open?.keys === keys) open = undefined;
    return options.fetch([...keys]);
  };
  return async (key) => {
    if (!open || open.keys.size >= options.maxKeys) {
      const keys = new Set<string>();
      open = { keys, values: send(keys) };
      if (options.oneAtATime)
        latest = open.values.then(
          () => {},
          () => {},
        );
    }
    open.keys.add(key);
    return (await open.values).get(key);
  };
}
