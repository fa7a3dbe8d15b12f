export const code = (text?: string): string => (text ? `\`${text}\`` : "");

/** Plain text in which Markdown and HTML find nothing to act on. */
export const prose = (text = ""): string => text.replace(/[\\*<[]/g, "\\$&");

export function table(head: string[], rows: string[][]): string {
  const line = (cells: string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [head, head.map(() => "---"), ...rows].map(line).join("\n");
}
