import { constantOf } from "./constants.ts";
import { type Token, tokenize } from "./lexer.ts";
import { MAX_DEPTH } from "./limits.ts";
import type { Branch, Command, Operand, Pipeline, Program, Statement } from "./syntax.ts";
import { TemplateError } from "./syntax.ts";

const WORDS = new Map([
  ["true", true],
  ["false", false],
  ["nil", null],
]);

export function parse(source: string): Program {
  return new Parser(source).program();
}

function unexpected({ kind, text, at }: Token, wanted: string): TemplateError {
  const found = kind === "string" ? "a string" : kind === "close" ? "}}" : text;
  return new TemplateError(at, `expected ${wanted}, but found ${found}`);
}

class Parser {
  readonly #tokens: Token[];
  readonly #end: Token;
  readonly #defined = new Map<string, Statement[]>();
  #index = 0;
  #depth = 0;
  #loops = 0;

  constructor(source: string) {
    this.#tokens = tokenize(source);
    this.#end = { kind: "end", text: "", at: source.length };
  }

  program(): Program {
    const body = this.#list();
    const stray = this.#peek(1);
    if (stray.kind !== "end") throw new TemplateError(stray.at, `this {{${stray.text}}} belongs to no block`);
    return { body, defined: this.#defined };
  }

  #peek(ahead = 0): Token {
    return this.#tokens[this.#index + ahead] ?? this.#end;
  }

  #next(): Token {
    return this.#tokens[this.#index++] ?? this.#end;
  }

  /** Takes the next tokens if they are spelt so. */
  #accept(...texts: string[]): boolean {
    const found = texts.every((text, i) => this.#peek(i).text === text && this.#peek(i).kind !== "text");
    if (found) this.#index += texts.length;
    return found;
  }

  #close(): void {
    const token = this.#next();
    if (token.kind !== "close") throw unexpected(token, "}}");
  }

  #nested<T>(at: number, read: () => T): T {
    if (++this.#depth > MAX_DEPTH) throw new TemplateError(at, `nested more than ${MAX_DEPTH} deep`);
    const result = read();
    this.#depth--;
    return result;
  }

  /** Reads up to an `else`, an `end`, or the end of the source. */
  #list(): Statement[] {
    const statements: Statement[] = [];
    for (let token = this.#peek(); token.kind !== "end"; token = this.#peek()) {
      if (token.kind === "open" && ["end", "else"].includes(this.#peek(1).text)) break;
      this.#next();
      const { text, at } = token;
      statements.push(...(token.kind === "text" ? [{ kind: "text" as const, at, text }] : this.#action()));
    }
    return statements;
  }

  #action(): Statement[] {
    const { text: kind, at } = this.#next();
    switch (kind) {
      case "if":
      case "with":
      case "range":
        return [this.#nested(at, () => this.#branch(kind, at))];
      case "break":
      case "continue":
        if (this.#loops === 0) throw new TemplateError(at, `{{${kind}}} stands outside any {{range}}`);
        this.#close();
        return [{ kind, at }];
      case "define":
      case "block":
      case "template":
        return this.#named(kind, at);
      default: {
        this.#index--;
        const pipeline = this.#pipeline();
        this.#close();
        return [{ kind: "print", at, pipeline }];
      }
    }
  }

  #finish(keyword: string, at: number): void {
    if (!this.#accept("{{", "end")) throw new TemplateError(at, `this {{${keyword}}} lacks its {{end}}`);
    this.#close();
  }

  #branch(kind: Branch["kind"], at: number): Branch {
    const pipeline = this.#pipeline(kind === "range");
    this.#close();
    const outerLoops = this.#loops;
    if (kind === "range") this.#loops++;
    const branch: Branch = { kind, at, pipeline, body: this.#list(), otherwise: [] };
    this.#loops = outerLoops;
    if (this.#accept("{{", "else")) {
      const { at: chainedAt } = this.#peek();
      if (kind !== "range" && this.#accept(kind)) {
        return { ...branch, otherwise: [this.#nested(chainedAt, () => this.#branch(kind, chainedAt))] };
      }
      this.#close();
      branch.otherwise = this.#list();
    }
    this.#finish(kind, at);
    return branch;
  }

  #named(keyword: "define" | "block" | "template", at: number): Statement[] {
    const token = this.#next();
    if (token.kind !== "string") throw unexpected(token, "a name in double quotes");
    const name = String(constantOf(token));
    const pipeline = keyword === "define" || this.#peek().kind === "close" ? undefined : this.#pipeline();
    this.#close();
    if (keyword !== "template") {
      const outerLoops = this.#loops;
      this.#loops = 0;
      const body = this.#nested(at, () => this.#list());
      this.#loops = outerLoops;
      this.#finish(keyword, at);
      if (this.#defined.get(name)?.length) throw new TemplateError(at, `${token.text} is defined twice`);
      this.#defined.set(name, body);
    }
    return keyword === "define" ? [] : [{ kind: "template", at, name, pipeline }];
  }

  #pipeline(allowsPair = false): Pipeline {
    const { at } = this.#peek();
    const count = allowsPair && this.#peek(1).text === "," ? 2 : 1;
    const names = [this.#peek(), this.#peek(2)].slice(0, count);
    const operator = this.#peek(2 * count - 1).text;
    const declares = [":=", "="].includes(operator) && names.every(({ kind }) => kind === "variable");
    if (declares) this.#index += 2 * count;
    const commands = [this.#command()];
    while (this.#accept("|")) commands.push(this.#command());
    return {
      at,
      variables: declares ? names.map(({ text }) => text) : [],
      assigns: operator === "=",
      commands,
    };
  }

  #command(): Command {
    const command: Command = { head: this.#operand(), args: [] };
    while (this.#peek().kind !== "close" && !["|", ")"].includes(this.#peek().text)) {
      command.args.push(this.#operand());
    }
    return command;
  }

  #operand(): Operand {
    const operand = this.#term(this.#next());
    for (let last = this.#peek(-1); this.#peek().kind === "field"; last = this.#peek(-1)) {
      if (this.#peek().at !== last.at + last.text.length) break;
      operand.fields.push(this.#next().text.slice(1));
    }
    return operand;
  }

  #term(token: Token): Operand {
    const { kind, text, at } = token;
    const base = { at, fields: [] };
    const word = WORDS.get(text);
    if (word !== undefined) return { ...base, kind: "constant", value: word };
    if (kind === "field") return { at, kind: "dot", fields: [text.slice(1)] };
    if (kind === "variable") return { ...base, kind, name: text };
    if (kind === "word") return { ...base, kind: "function", name: text };
    if (kind === "string" || kind === "number" || kind === "character") {
      return { ...base, kind: "constant", value: constantOf(token) };
    }
    if (text === ".") return { ...base, kind: "dot" };
    if (text !== "(") throw unexpected(token, "a value");
    const pipeline = this.#nested(at, () => this.#pipeline());
    if (!this.#accept(")")) throw new TemplateError(at, "this ( is never closed");
    return { ...base, kind: "group", pipeline };
  }
}
