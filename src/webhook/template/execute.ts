import { messageOf } from "../../runtime/errors.ts";
import { METHODS } from "./functions/dates.ts";
import { arityProblem, invoke, type TemplateFunction } from "./functions/signature.ts";
import { FUNCTIONS } from "./functions/table.ts";
import { MAX_DEPTH, MAX_STEPS, requireLength } from "./limits.ts";
import { Output } from "./output.ts";
import { formatPieces } from "./printf.ts";
import { Scope } from "./scope.ts";
import type { Branch, Command, Operand, Pipeline, Program, Statement } from "./syntax.ts";
import { TemplateError } from "./syntax.ts";
import { isTrue, kindOf, measure, Struct, show, sortedEntries, type Value } from "./values.ts";

interface Result {
  value: Value;
  /** The template put backslashes in it: with a constant, or with one of ESCAPERS. */
  escaped?: boolean;
  /** Where printf made it from a constant format: that format's text and the values, in turn. */
  pieces?: string[];
}

type Jump = "break" | "continue" | undefined;

const ESCAPERS = /Json$|^quote$|^js$/;
const CHARACTERS_PER_STEP = 128;

/** The program must have passed `check`. */
export function execute(program: Program, data: Struct): string {
  return new Execution(program).run(data);
}

function* entriesOf(value: Value): Iterable<[Value, Value]> {
  if (value instanceof Map) yield* sortedEntries(value);
  else if (Array.isArray(value)) yield* value.map((item, i): [Value, Value] => [BigInt(i), item]);
  else if (typeof value === "bigint") for (let i = 0n; i < value; i++) yield [i, i];
  else if (value !== null) throw new Error(`cannot range over a ${kindOf(value)}`);
}

function positioned<T>(at: number, prefix: string, run: () => T): T {
  try {
    return run();
  } catch (error) {
    throw error instanceof TemplateError ? error : new TemplateError(at, prefix + messageOf(error));
  }
}

class Execution {
  readonly #program: Program;
  readonly #output = new Output();
  #steps = 0;
  #depth = 0;

  constructor(program: Program) {
    this.#program = program;
  }

  run(data: Struct): string {
    this.#list(this.#program.body, new Scope<Result>({ value: data }));
    return this.#output.finish();
  }

  #spend(characters = 0): void {
    this.#steps += 1 + characters / CHARACTERS_PER_STEP;
    if (this.#steps > MAX_STEPS) throw new Error(`rendering takes more than ${MAX_STEPS} steps`);
  }

  #list(statements: Statement[], scope: Scope<Result>): Jump {
    this.#spend();
    if (this.#depth++ > MAX_DEPTH) throw new Error(`nested more than ${MAX_DEPTH} deep`);
    let jump: Jump;
    for (const statement of statements) {
      jump = positioned(statement.at, "", () => this.#statement(statement, scope));
      if (jump) break;
    }
    this.#depth--;
    return jump;
  }

  #statement(statement: Statement, scope: Scope<Result>): Jump {
    this.#spend();
    switch (statement.kind) {
      case "text":
        this.#output.text(statement.text);
        return undefined;
      case "print": {
        const result = this.#pipeline(statement.pipeline, scope);
        if (statement.pipeline.variables.length === 0) this.#print(result);
        return undefined;
      }
      case "template": {
        const dot = statement.pipeline ? this.#pipeline(statement.pipeline, scope) : { value: null };
        return this.#list(this.#program.defined.get(statement.name) ?? [], new Scope(dot));
      }
      case "break":
      case "continue":
        return statement.kind;
      default:
        return this.#branch(statement, new Scope(scope.dot, scope));
    }
  }

  #print({ value, escaped = false, pieces }: Result): void {
    this.#spend(measure(value));
    if (!pieces || this.#output.inString) {
      this.#output.value(value === null ? "<no value>" : show(value), escaped);
      return;
    }
    // Outside a string, the format's quotes are the body's own.
    for (const [i, piece] of pieces.entries()) {
      if (i % 2 === 0) this.#output.text(piece);
      else this.#output.value(piece, escaped);
    }
  }

  #branch({ kind, pipeline, body, otherwise }: Branch, scope: Scope<Result>): Jump {
    const result = this.#pipeline(pipeline, scope);
    if (!isTrue(result.value)) return this.#list(otherwise, scope);
    if (kind !== "range") return this.#list(body, kind === "with" ? new Scope(result, scope) : scope);
    this.#spend(measure(result.value));
    for (const [key, value] of entriesOf(result.value)) {
      const item: Result = { value, escaped: result.escaped };
      scope.bind(pipeline, [{ value: key }, item]);
      if (this.#list(body, new Scope(item, scope)) === "break") break;
    }
    return undefined;
  }

  #pipeline(pipeline: Pipeline, scope: Scope<Result>): Result {
    let piped: Result[] = [];
    for (const command of pipeline.commands) piped = [this.#command(command, piped, scope)];
    const [result = { value: null }] = piped;
    scope.bind(pipeline, [result]);
    return result;
  }

  #command({ head, args }: Command, piped: Result[], scope: Scope<Result>): Result {
    this.#spend();
    const values = this.#arguments({ head, args }, piped, scope);
    let result = this.#term(head, head.fields.length > 0 ? [] : values, scope);
    for (const [i, name] of head.fields.entries()) {
      result = positioned(head.at, "", () =>
        this.#field(result, name, i === head.fields.length - 1 ? values : []),
      );
    }
    return result;
  }

  /** `and` and `or` evaluate nothing after the argument that decides them. */
  #arguments({ head, args }: Command, piped: Result[], scope: Scope<Result>): Result[] {
    const name = head.kind === "function" ? head.name : "";
    const values: Result[] = [];
    for (const argument of args) {
      const result = this.#command({ head: argument, args: [] }, [], scope);
      values.push(result);
      if (name === (isTrue(result.value) ? "or" : "and")) return values;
    }
    return [...values, ...piped];
  }

  #term(operand: Operand, args: Result[], scope: Scope<Result>): Result {
    switch (operand.kind) {
      case "dot":
        return scope.dot;
      case "variable":
        return scope.get(operand.name, operand.at);
      case "group":
        return this.#pipeline(operand.pipeline, scope);
      case "constant": {
        const text = show(operand.value);
        return { value: operand.value, escaped: text.includes("\\"), pieces: [text] };
      }
      default:
        return positioned(operand.at, `${operand.name}: `, () => this.#function(operand.name, args));
    }
  }

  #function(name: string, args: Result[]): Result {
    const result = this.#invoke(FUNCTIONS.get(name) as TemplateFunction, args);
    const [format, ...rest] = args;
    if (name === "printf" && format?.pieces?.length === 1) {
      result.pieces = formatPieces(
        String(format.value),
        rest.map(({ value }) => value),
      );
    }
    result.escaped ||= ESCAPERS.test(name);
    return result;
  }

  #invoke(callee: TemplateFunction, args: Result[]): Result {
    const values = args.map(({ value }) => value);
    const length = values.reduce<number>((sum, value) => sum + measure(value), 0);
    requireLength(length);
    const value = invoke(callee, values);
    this.#spend(length + measure(value));
    return { value, escaped: args.some(({ escaped }) => escaped) };
  }

  #field(owner: Result, name: string, args: Result[]): Result {
    const { value, escaped } = owner;
    const method = METHODS[kindOf(value)]?.get(name);
    if (method && !arityProblem(method, args.length + 1)) return this.#invoke(method, [owner, ...args]);
    if (method || args.length > 0) throw new Error(`${name} cannot take ${args.length} argument(s)`);
    if (value === null || value instanceof Map) return { value: value?.get(name) ?? null, escaped };
    const found = value instanceof Struct ? value.fields.get(name) : undefined;
    if (found === undefined) throw new Error(`a ${kindOf(value)} has no field or method ${name}`);
    return { value: found };
  }
}
