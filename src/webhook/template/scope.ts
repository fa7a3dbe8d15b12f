import { type Pipeline, TemplateError } from "./syntax.ts";

/** The dot and the variables of one block: their values when rendering, and their types when checking. */
export class Scope<T> {
  readonly dot: T;
  readonly #outer?: Scope<T>;
  readonly #variables = new Map<string, T>();

  /** With no outer scope, this is the start of a template, where `$` is the dot. */
  constructor(dot: T, outer?: Scope<T>) {
    this.dot = dot;
    this.#outer = outer;
    if (!outer) this.#variables.set("$", dot);
  }

  get(name: string, at: number): T {
    return this.#holder(name, at).get(name) as T;
  }

  /** Gives the pipeline's variables the last of `values`: of a key and an item, a lone variable takes the item. */
  bind({ variables, assigns, at }: Pipeline, values: T[]): void {
    for (const [i, name] of variables.entries()) {
      (assigns ? this.#holder(name, at) : this.#variables).set(name, values.at(i - variables.length) as T);
    }
  }

  #holder(name: string, at: number): Map<string, T> {
    if (this.#variables.has(name)) return this.#variables;
    if (!this.#outer)
      throw new TemplateError(at, `${name} is not defined; declare it with {{ ${name} := … }}`);
    return this.#outer.#holder(name, at);
  }
}
