import type { Value } from "./values.ts";

/** `at` is an offset into the source. `fields` is the chain that follows, as in `$x.A.B`. */
export type Operand = { at: number; fields: string[] } & (
  | { kind: "dot" }
  | { kind: "constant"; value: Value }
  | { kind: "variable"; name: string }
  | { kind: "function"; name: string }
  | { kind: "group"; pipeline: Pipeline }
);

export interface Command {
  head: Operand;
  args: Operand[];
}

export interface Pipeline {
  at: number;
  variables: string[];
  /** `=` and not `:=`. */
  assigns: boolean;
  commands: Command[];
}

export interface Branch {
  kind: "if" | "with" | "range";
  at: number;
  pipeline: Pipeline;
  body: Statement[];
  otherwise: Statement[];
}

export interface Call {
  kind: "template";
  at: number;
  name: string;
  pipeline?: Pipeline;
}

export type Statement =
  | { kind: "text"; at: number; text: string }
  | { kind: "print"; at: number; pipeline: Pipeline }
  | { kind: "break" | "continue"; at: number }
  | Branch
  | Call;

export interface Program {
  body: Statement[];
  defined: Map<string, Statement[]>;
}

/** The message never quotes a value or the template's text, either of which may hold a secret. */
export class TemplateError extends Error {
  readonly at: number;

  constructor(at: number, message: string) {
    super(message);
    this.at = at;
  }
}
