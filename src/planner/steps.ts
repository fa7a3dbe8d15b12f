/** Work that pauses now and then, so that its caller can do what is more urgent, or give it up. */
export type Steps<Result> = Generator<void, Result>;

export function finish<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const next = steps.next();
    if (next.done) return next.value;
  }
}

/** Pauses before each `atOnce` items. */
export function* inSteps<Item>(
  items: readonly Item[],
  atOnce: number,
  work: (item: Item) => void,
): Steps<void> {
  for (let from = 0; from < items.length; from += atOnce) {
    yield;
    for (const item of items.slice(from, from + atOnce)) work(item);
  }
}
