/** Longer text is refused unread. The API server's own form of any 64-bit value is far shorter. */
export const MAX_QUANTITY_LENGTH = 64;

const QUANTITY = /^([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE])i|[eE]([+-]?[0-9]+)|([numkMGTPE]))?$/;
const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = "KMGTPE";
/** Past this power of ten, any 64 digits give the largest value or the smallest. */
const MAX_POWER = 100;

/**
 * Reads a Kubernetes quantity in whole units or thousandths, rounded away from zero as the scheduler
 * does. Exact up to 2^53 − 1 (8 PiB), where it saturates. Undefined for anything else.
 */
export function parseQuantity(text: string, scale: "unit" | "milli" = "unit"): number | undefined {
  const match = text.length <= MAX_QUANTITY_LENGTH ? QUANTITY.exec(text) : null;
  if (!match) return undefined;
  const [, sign, whole = "", fraction = "", binary, exponent, suffix = ""] = match;
  if (whole + fraction === "") return undefined;

  const digits = BigInt(whole + fraction) << BigInt(binary ? 10 * (BINARY.indexOf(binary) + 1) : 0);
  const power = Number(exponent ?? DECIMAL[suffix] ?? 0) - fraction.length + (scale === "milli" ? 3 : 0);
  const factor = 10n ** BigInt(Math.min(Math.abs(power), MAX_POWER));
  const exact = power >= 0 ? digits * factor : (digits + factor - 1n) / factor;
  const size = Math.min(Number(exact), Number.MAX_SAFE_INTEGER);
  return sign === "-" && size > 0 ? -size : size;
}

/** Rounded, for people: `512Mi`, `7.25Gi`. */
export function formatBytes(bytes: number): string {
  let step = 0;
  while (step < BINARY.length && bytes >= 1024 ** (step + 1)) step++;
  return step === 0 ? String(bytes) : `${Number((bytes / 1024 ** step).toFixed(2))}${BINARY[step - 1]}i`;
}
