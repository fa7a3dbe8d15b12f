/** A shared `Intl.NumberFormat` would cost every agent 2 MiB. */
export const figure = (amount: number): string => amount.toLocaleString("en-US");

export const count = (amount: number, noun: string): string =>
  `${figure(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** `a, b, c and 4 more`. */
export function someOf(names: readonly string[], shown = 3): string {
  const rest = names.length - shown;
  return names.slice(0, shown).join(", ") + (rest > 0 ? ` and ${figure(rest)} more` : "");
}

export const shortened = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

/** `$0.096`, `$1.15`, `$1,840`. */
export function dollars(amount: number): string {
  const most = Math.abs(amount) < 1 ? 4 : 2;
  const least = Number.isInteger(amount) ? 0 : 2;
  const digits = { minimumFractionDigits: least, maximumFractionDigits: most };
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}
