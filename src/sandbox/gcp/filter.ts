// The `filter` parameter of listings. As in the API, OR binds more tightly than AND.

import { invalid, notModelled } from "./errors.ts";

type Predicate = (resource: object) => boolean;

const MAX_LENGTH = 4096;
const COMPARISON = /^([\w.-]+)\s*(!=|<=|>=|[=<>:])\s*(?:"([^"]*)"|'([^']*)'|([^\s()"']+))/;
const REGEX_COMPARISON = /^([\w.-]+)\s+(eq|ne)\s+(?:"([^"]*)"|'([^']*)'|((?:[^\s()]|\([^\s()]*\))+))/;

function read(resource: object, field: string): string | undefined {
  let value: unknown = resource;
  for (const step of field.split(".")) {
    value = Object.hasOwn(Object(value), step) ? Reflect.get(Object(value), step) : undefined;
  }
  return value === undefined ? undefined : String(value);
}

function comparer(operator: string, wanted: string): (actual: string | undefined) => boolean {
  const equals = (actual?: string): boolean =>
    wanted.endsWith("*") ? actual?.startsWith(wanted.slice(0, -1)) === true : actual === wanted;
  if (operator === "=" || operator === ":") return equals;
  if (operator === "!=") return (actual) => !equals(actual);
  if (operator === "eq" || operator === "ne") {
    const pattern = new RegExp(`^(?:${wanted})$`);
    return (actual) => pattern.test(actual ?? "") === (operator === "eq");
  }
  return (actual) => {
    if (actual === undefined) return false;
    const order = Math.sign(actual.localeCompare(wanted, "en", { numeric: true }));
    return operator.includes("<=>".charAt(order + 1));
  };
}

class Parser {
  #rest: string;
  readonly #fields: readonly string[];
  readonly #styles = new Set<"regex" | "plain">();

  constructor(text: string, fields: readonly string[]) {
    this.#rest = text.trim();
    this.#fields = fields;
  }

  parse(): Predicate {
    const predicate = this.#conjunction();
    if (this.#rest || this.#styles.size > 1) throw new SyntaxError();
    return predicate;
  }

  #take(pattern: RegExp): RegExpMatchArray | null {
    const match = this.#rest.match(pattern);
    if (match) this.#rest = this.#rest.slice(match[0].length).trimStart();
    return match;
  }

  #keyword(word: string): boolean {
    const taken = this.#take(new RegExp(`^${word}\\b`)) !== null;
    if (taken) this.#styles.add("plain");
    return taken;
  }

  #conjunction(): Predicate {
    const parts = [this.#disjunction()];
    while (this.#keyword("AND") || /^[^)]/.test(this.#rest)) parts.push(this.#disjunction());
    return (resource) => parts.every((part) => part(resource));
  }

  #disjunction(): Predicate {
    const parts = [this.#term()];
    while (this.#keyword("OR")) parts.push(this.#term());
    return (resource) => parts.some((part) => part(resource));
  }

  #term(): Predicate {
    if (this.#take(/^\(/)) {
      const inner = this.#conjunction();
      if (!this.#take(/^\)/)) throw new SyntaxError();
      return inner;
    }
    const plain = this.#take(COMPARISON);
    const match = plain ?? this.#take(REGEX_COMPARISON);
    if (!match) throw new SyntaxError();
    this.#styles.add(plain ? "plain" : "regex");
    const [, field = "", operator = "", ...values] = match;
    if (!this.#fields.includes(field.split(".")[0] ?? "")) throw notModelled(`filtering on '${field}'`);
    const compare = comparer(operator, values.join(""));
    return (resource) => compare(read(resource, field));
  }
}

/** `fields` are the top-level fields that the filter may name. */
export function parseFilter(text: string, fields: readonly string[]): Predicate {
  if (!text.trim()) return () => true;
  if (text.length > MAX_LENGTH) throw notModelled(`a filter of more than ${MAX_LENGTH} characters`);
  try {
    return new Parser(text, fields).parse();
  } catch (error) {
    const malformed = error instanceof SyntaxError || error instanceof RangeError;
    throw malformed ? invalid("filter", text, "Invalid list filter expression.") : error;
  }
}
