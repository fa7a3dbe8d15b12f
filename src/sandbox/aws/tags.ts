export const MAX_TAGS = 50;

export function isReserved(text: string): boolean {
  return text.toLowerCase().startsWith("aws:");
}

/** AWS's own tags do not count towards the limit. */
export function isOverTagLimit(keys: Iterable<string>): boolean {
  return [...new Set(keys)].filter((key) => !isReserved(key)).length > MAX_TAGS;
}

/** Lengths count Unicode characters. */
export function tagLengthProblem(key: string, value: string): string | undefined {
  if (key === "" || [...key].length > 128) return `The tag key '${key}' must have 1 to 128 characters.`;
  return [...value].length > 256
    ? `The value of the tag '${key}' must have at most 256 characters.`
    : undefined;
}

export function tagList(tags: ReadonlyMap<string, string>): { Key: string; Value: string }[] {
  return [...tags].map(([Key, Value]) => ({ Key, Value }));
}

export function tagMap(tags: { Key: string; Value?: string }[] = []): Map<string, string> {
  return new Map(tags.map(({ Key, Value = "" }) => [Key, Value]));
}
