import { unquote } from "./constants.ts";
import { requireLength } from "./limits.ts";

const escapeAll = (text: string): string => JSON.stringify(text).slice(1, -1);

/** Leaves the escapes that JSON has, and escapes the rest. */
function completeEscapes(text: string): string {
  return text.replace(/\\(?:["\\/bfnrt]|u[\da-fA-F]{4})|\\'|["\\\p{Cc}]/gu, (found) => {
    if (found === "\\'") return "'";
    return found.length > 1 ? found : escapeAll(found);
  });
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Go's quoting has escapes that JSON lacks, such as \x1b. */
function requote(text: string): string {
  const inner =
    text.length > 1 && text.startsWith('"') && text.endsWith('"') && !isJson(text) && unquote(text);
  return inner ? JSON.stringify(inner) : text;
}

/** Builds the body twice, as Go would and as JSON, because only the whole shows which it is. */
export class Output {
  #plain = "";
  #json = "";
  #inString = false;
  #afterBackslash = false;

  get inString(): boolean {
    return this.#inString;
  }

  /** The template's own text, whose quotes open and close strings. */
  text(text: string): void {
    this.#addPlain(text);
    this.#scan(text);
  }

  /** `escaped` says that the template wrote backslashes into the value itself, and means them as escapes. */
  value(text: string, escaped: boolean): void {
    this.#addPlain(text);
    if (!this.#inString) {
      this.#scan(requote(text));
      return;
    }
    // A backslash left hanging before a value must not undo the value's first escape.
    if (this.#afterBackslash) this.#scan("\\");
    this.#json += escaped && !isJson(text) ? completeEscapes(text) : escapeAll(text);
  }

  finish(): string {
    const meantAsJson = /^\s*(?:\[\s*)?\{\s*"/.test(this.#json) || isJson(this.#json);
    return meantAsJson ? this.#json : this.#plain;
  }

  #addPlain(text: string): void {
    requireLength(this.#plain.length + text.length);
    this.#plain += text;
  }

  #scan(text: string): void {
    this.#json += text.replace(/["\\\p{Cc}]|[^"\\\p{Cc}]+/gu, (run) => {
      const wasEscaped = this.#afterBackslash;
      this.#afterBackslash = this.#inString && !wasEscaped && run === "\\";
      if (run === '"' && !wasEscaped) this.#inString = !this.#inString;
      return this.#inString && !wasEscaped && run < " " ? escapeAll(run) : run;
    });
  }
}
