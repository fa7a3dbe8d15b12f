import { UsageError } from "../../../runtime/errors.ts";

export const MAX_DEPTH = 64;

/** Walks level by level, so that no depth overflows the stack. */
export function refuseDeepNesting(root: unknown, childrenOf: (node: unknown) => unknown[]): void {
  let level = childrenOf(root);
  for (let depth = 1; level.length > 0; depth++) {
    if (depth > MAX_DEPTH) {
      throw new UsageError(`The user data is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
    }
    level = level.flatMap(childrenOf);
  }
}
