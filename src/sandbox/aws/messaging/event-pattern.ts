import { AwsError, notModelled } from "../errors.ts";

export type Matcher = (value: unknown) => boolean;

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function badPattern(reason: string): AwsError {
  return new AwsError("InvalidEventPatternException", `Event pattern is not valid. Reason: ${reason}`);
}

function compileChoice(choice: unknown): Matcher {
  if (!isObject(choice)) return (value) => value === choice;
  const { prefix, suffix, exists, "anything-but": excluded } = choice;
  if (typeof prefix === "string") return (value) => typeof value === "string" && value.startsWith(prefix);
  if (typeof suffix === "string") return (value) => typeof value === "string" && value.endsWith(suffix);
  if (typeof exists === "boolean") return (value) => exists === (value !== undefined);
  if (excluded === undefined) throw notModelled(`the event pattern ${JSON.stringify(choice)}`);
  const isExcluded = compile([excluded].flat());
  return (value) => value !== undefined && !isExcluded(value);
}

/** Where the event has a list, one matching item is enough. */
function compile(pattern: unknown): Matcher {
  if (Array.isArray(pattern) && pattern.length > 0) {
    const choices = pattern.map(compileChoice);
    return (value) => [value].flat().some((item) => choices.some((matches) => matches(item)));
  }
  if (!isObject(pattern)) {
    throw badPattern(`${JSON.stringify(pattern)} must be an object or an array with values`);
  }
  if ("$or" in pattern) throw notModelled("$or in an event pattern");
  const fields = Object.entries(pattern).map(([name, inner]) => ({ name, matches: compile(inner) }));
  return (value) =>
    [value]
      .flat()
      .some((item) => fields.every(({ name, matches }) => matches(isObject(item) ? item[name] : undefined)));
}

export function compilePattern(json: string): Matcher {
  try {
    return compile(JSON.parse(json));
  } catch (error) {
    throw error instanceof SyntaxError ? badPattern(error.message) : error;
  }
}
