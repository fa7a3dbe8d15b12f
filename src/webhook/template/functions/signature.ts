import { type Kind, type Kinds, kindOf, type Value } from "../values.ts";

export interface TemplateFunction {
  parameters: readonly Kind[];
  /** The kind of any further arguments; absent if there may be none. */
  rest?: Kind;
  /** Stated where the result has fields or methods, so that those are checked at start-up. */
  returns?: Kind;
  run(args: Value[]): Value;
}

export type Functions = Record<string, TemplateFunction>;
type Arguments<P extends readonly Kind[]> = { -readonly [I in keyof P]: Kinds[P[I]] };

export function fixed<const P extends readonly Kind[]>(
  parameters: P,
  run: (...args: Arguments<P>) => Value,
  returns?: Kind,
): TemplateFunction {
  return { parameters, returns, run: (args) => run(...(args as Arguments<P>)) };
}

export function variadic<const P extends readonly Kind[], Rest extends Kind>(
  parameters: P,
  rest: Rest,
  run: (...args: [...Arguments<P>, Kinds[Rest][]]) => Value,
): TemplateFunction {
  const split = (args: Value[]): unknown => [
    ...args.slice(0, parameters.length),
    args.slice(parameters.length),
  ];
  return { parameters, rest, run: (args) => run(...(split(args) as Parameters<typeof run>)) };
}

export function invoke({ parameters, rest, run }: TemplateFunction, args: Value[]): Value {
  const checked = args.map((value, i) => {
    const wanted = parameters[i] ?? rest;
    if (wanted === "any" || wanted === kindOf(value)) return value;
    // Go fails here, which would lose a message for want of a label.
    if (wanted === "string" && value === null) return "";
    throw new Error(`argument ${i + 1} is of type ${kindOf(value)}, and must be of type ${wanted}`);
  });
  return run(checked);
}

/** Why `count` arguments will not do, if they will not. */
export function arityProblem({ parameters, rest }: TemplateFunction, count: number): string | undefined {
  if (rest ? count >= parameters.length : count === parameters.length) return undefined;
  return `takes ${rest ? "at least " : ""}${parameters.length} argument(s), and is given ${count}`;
}
