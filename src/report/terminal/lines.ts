// Text reaches the terminal only through `render`, so nothing from the cluster can carry an escape sequence.

import { styleText } from "node:util";

export type Tone = "bold" | "dim" | "red" | "yellow" | "green" | "cyan" | "blue";
export type Span = string | { text: string; tone: Tone };
export type Line = Span[];

export const toned = (tone: Tone, text: string): Span => ({ text, tone });

/** Control characters, and those that reorder text. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]+/gu;

const textOf = (span: Span): string =>
  (typeof span === "string" ? span : span.text).replace(UNPRINTABLE, " ");

/** Aligns the cells of each column, and leaves out a column that only has its heading. */
export function table(rows: Span[][], headings?: string[]): Line[] {
  const filled = (_: Span, column: number): boolean => rows.some((row) => textOf(row[column] ?? "") !== "");
  const all = [...(headings ? [headings.map((text) => toned("dim", text))] : []), ...rows].map((row) =>
    row.filter(filled),
  );
  const widths = (all[0] ?? []).map((_, column) =>
    all.reduce((widest, row) => Math.max(widest, textOf(row[column] ?? "").length), 0),
  );
  return all.map((row) =>
    row.flatMap((cell, column) => [cell, " ".repeat((widths[column] ?? 0) - textOf(cell).length + 2)]),
  );
}

export const indented = (lines: Line[]): Line[] => lines.map((line) => ["  ", ...line]);

/** Nothing at all when there are no lines. */
export const section = (title: string, lines: Line[]): Line[] =>
  lines.length > 0 ? [[toned("bold", title)], ...indented(lines)] : [];

/** Puts an empty line between blocks. */
export function render(blocks: Line[][], colour: boolean): string {
  const paint = (span: Span): string =>
    colour && typeof span !== "string" && span.text
      ? styleText(span.tone, textOf(span), { validateStream: false })
      : textOf(span);
  const texts = blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map((line) => line.map(paint).join("").trimEnd()).join("\n"));
  return `${texts.join("\n\n")}\n`;
}
