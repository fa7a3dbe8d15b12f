import { count, shortened } from "../../runtime/words.ts";
import { type Line, type Span, toned } from "./lines.ts";

const MAX_MESSAGE = 500;

const clipped = (span: Span): Span =>
  typeof span === "string"
    ? shortened(span, MAX_MESSAGE)
    : toned(span.tone, shortened(span.text, MAX_MESSAGE));

/** Keeps long lists and long messages short, unless the reader has asked for all. */
export class Excerpt {
  readonly all: boolean;

  constructor(all: boolean) {
    this.all = all;
  }

  /** Draws the first `most`, and counts the rest. */
  first<T>(items: T[], most: number, noun: string, draw: (shown: T[]) => Line[]): Line[] {
    const rest = items.length - most;
    // The count would take the same line as one more item.
    if (this.all || rest <= 1) return draw(items);
    return [
      ...draw(items.slice(0, most)),
      [toned("dim", `and ${count(rest, `more ${noun}`)}; --all shows them`)],
    ];
  }

  clip(blocks: Line[][]): Line[][] {
    return this.all ? blocks : blocks.map((lines) => lines.map((line) => line.map(clipped)));
  }
}
