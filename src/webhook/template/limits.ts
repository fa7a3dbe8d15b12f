export const MAX_SOURCE_BYTES = 64 * 1024;
/** Of blocks and parentheses, of template calls, and of lists and maps. */
export const MAX_DEPTH = 64;
/** Characters in the output, or in any value on the way to it. */
const MAX_LENGTH = 1024 * 1024;
export const MAX_STEPS = 200_000;

/** Called before a value is built, so that a huge one is never allocated. */
export function requireLength(length: number): void {
  if (length > MAX_LENGTH) throw new Error("the result would be larger than 1 MiB");
}
