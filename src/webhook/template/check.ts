import { closest, distance } from "fastest-levenshtein";
import { METHODS } from "./functions/dates.ts";
import { arityProblem, type TemplateFunction } from "./functions/signature.ts";
import { FUNCTIONS } from "./functions/table.ts";
import { Scope } from "./scope.ts";
import type { Branch, Call, Operand, Pipeline, Program, Statement } from "./syntax.ts";
import { TemplateError } from "./syntax.ts";
import { type Kind, kindOf, type Struct } from "./values.ts";

/**
 * Follows types through every branch, taken or not, and throws on an unknown field, function, variable or
 * template. The lists and maps of `shape` hold strings. What most functions return is "any", which passes.
 */
export function check(program: Program, shape: Struct): void {
  new Checker(program, shape).run();
}

function unknown(at: number, problem: string, name: string, known: Iterable<string>): TemplateError {
  const near = closest(name, [...known]);
  const hint = near && distance(name.toLowerCase(), near.toLowerCase()) <= 2 ? `; did you mean ${near}?` : "";
  return new TemplateError(at, `${problem} ${name}${hint}`);
}

function resultOf(callee: TemplateFunction, name: string, count: number, at: number): Kind {
  const problem = arityProblem(callee, count);
  if (problem) throw new TemplateError(at, `${name} ${problem}`);
  return callee.returns ?? "any";
}

class Checker {
  readonly #program: Program;
  readonly #shape: Struct;
  /** Each template is checked once for each type of dot that it is given. */
  readonly #calls = new Map<string, [Statement[], Kind]>();

  constructor(program: Program, shape: Struct) {
    this.#program = program;
    this.#shape = shape;
  }

  run(): void {
    this.#list(this.#program.body, new Scope<Kind>("struct"));
    for (const [name, body] of this.#program.defined) this.#calls.set(`any ${name}`, [body, "any"]);
    // A Map's iterator also visits what is added on the way.
    for (const [body, dot] of this.#calls.values()) this.#list(body, new Scope(dot));
  }

  #list(statements: Statement[], scope: Scope<Kind>): void {
    for (const statement of statements) {
      if (statement.kind === "print") this.#pipeline(statement.pipeline, scope);
      else if (statement.kind === "template") this.#call(statement, scope);
      else if ("body" in statement) this.#branch(statement, new Scope(scope.dot, scope));
    }
  }

  #call({ name, pipeline, at }: Call, scope: Scope<Kind>): void {
    const body = this.#program.defined.get(name);
    if (!body) throw unknown(at, "no template is defined as", name, this.#program.defined.keys());
    const dot = pipeline ? this.#pipeline(pipeline, scope) : "any";
    this.#calls.set(`${dot} ${name}`, [body, dot]);
  }

  #branch({ kind, pipeline, body, otherwise }: Branch, scope: Scope<Kind>): void {
    const type = this.#pipeline(pipeline, scope);
    let dot = kind === "with" ? type : scope.dot;
    if (kind === "range") {
      if (!["list", "map", "int", "any"].includes(type))
        throw new TemplateError(pipeline.at, `cannot range over a ${type}`);
      dot = type === "list" || type === "map" ? "string" : "any";
      scope.bind(pipeline, ["any", pipeline.assigns ? "any" : dot]);
    }
    this.#list(body, new Scope(dot, scope));
    this.#list(otherwise, new Scope(scope.dot, scope));
  }

  #pipeline(pipeline: Pipeline, scope: Scope<Kind>): Kind {
    let type: Kind = "any";
    for (const [i, { head, args }] of pipeline.commands.entries()) {
      for (const argument of args) this.#operand(argument, 0, scope);
      type = this.#operand(head, args.length + Math.min(i, 1), scope);
    }
    // Whether an assignment has happened is known only when rendering.
    scope.bind(pipeline, [pipeline.assigns ? "any" : type]);
    return type;
  }

  /** `count` arguments go to the last step of the chain. */
  #operand(operand: Operand, count: number, scope: Scope<Kind>): Kind {
    const { fields, at } = operand;
    let type = this.#term(operand, fields.length > 0 ? 0 : count, scope);
    for (const [i, name] of fields.entries())
      type = this.#field(type, name, i === fields.length - 1 ? count : 0, at);
    return type;
  }

  #term(operand: Operand, count: number, scope: Scope<Kind>): Kind {
    const { at } = operand;
    if (operand.kind === "function") {
      const callee = FUNCTIONS.get(operand.name);
      if (!callee) throw unknown(at, "unknown function", operand.name, FUNCTIONS.keys());
      return resultOf(callee, operand.name, count, at);
    }
    if (count > 0) throw new TemplateError(at, "this is not a function, so it takes no arguments");
    if (operand.kind === "variable") return scope.get(operand.name, at);
    if (operand.kind === "group") return this.#pipeline(operand.pipeline, scope);
    return operand.kind === "dot" ? scope.dot : kindOf(operand.value);
  }

  #field(owner: Kind, name: string, count: number, at: number): Kind {
    if (owner === "any") return "any";
    const method = METHODS[owner]?.get(name);
    if (method) return resultOf({ ...method, parameters: method.parameters.slice(1) }, name, count, at);
    if (owner !== "struct" && owner !== "map") {
      if (this.#shape.fields.has(name)) {
        throw new TemplateError(
          at,
          `a ${owner} has no field ${name}; inside range and with, write $.${name}`,
        );
      }
      throw unknown(at, `a ${owner} has no field or method`, name, METHODS[owner]?.keys() ?? []);
    }
    const value = owner === "map" ? "" : this.#shape.fields.get(name);
    if (value === undefined) throw unknown(at, "unknown field", name, this.#shape.fields.keys());
    if (count > 0) throw new TemplateError(at, `${name} is not a function, so it takes no arguments`);
    return kindOf(value);
  }
}
