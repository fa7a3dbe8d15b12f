import fc from "fast-check";
import { expect, test } from "vitest";
import { formatBytes, MAX_QUANTITY_LENGTH, parseQuantity } from "./quantity.ts";

test.each([
  ["100m", "milli", 100],
  ["1.1", "milli", 1100],
  [".5", "milli", 500],
  ["5.", "unit", 5],
  ["1n", "milli", 1],
  ["1500u", "milli", 2],
  ["1.5Gi", "unit", 1610612736],
  ["129e6", "unit", 129000000],
  ["12E-1", "milli", 1200],
  ["+2k", "unit", 2000],
  ["-1500m", "unit", -2],
  ["-0", "unit", 0],
  ["1E", "unit", Number.MAX_SAFE_INTEGER],
  ["1e999999999999", "unit", Number.MAX_SAFE_INTEGER],
  ["1e-999999999999", "unit", 1],
  ["0e999", "unit", 0],
])("reads %s in %s as %d", (text, scale, expected) => {
  expect(parseQuantity(text, scale)).toBe(expected);
});

test.each([
  "",
  ".",
  "Mi",
  "1K",
  "1ki",
  "1 Gi",
  "1e",
  "1e3Ki",
  "1e1.5",
  "0x10",
  "1\n",
  "NaN",
  "1".repeat(MAX_QUANTITY_LENGTH + 1),
])("refuses %j", (text) => expect(parseQuantity(text)).toBeUndefined());

test("any text gives a safe integer or nothing", () => {
  const nearMisses = fc.string({ unit: fc.constantFrom(..."0123456789019.+-eEKMGimn"), maxLength: 12 });
  fc.assert(
    fc.property(fc.oneof(nearMisses, fc.string({ unit: "binary", maxLength: 80 })), (text) => {
      const value = parseQuantity(text, "milli");
      return value === undefined || Number.isSafeInteger(value);
    }),
    { seed: 1, numRuns: 5000 },
  );
});

test("every spelling of a value reads the same", () => {
  fc.assert(
    fc.property(fc.nat(), (n) => {
      const decimal = `${Math.floor(n / 1000)}.${String(n % 1000).padStart(3, "0")}`;
      for (const text of [`${n}m`, `${n}e-3`, `${n}000u`, decimal])
        expect(parseQuantity(text, "milli")).toBe(n);
      expect(parseQuantity(`${n}Mi`)).toBe(n * 2 ** 20);
    }),
    { seed: 1 },
  );
});

test("writes bytes for people", () => {
  expect([0, 1023, 2 ** 29, 7.25 * 2 ** 30].map(formatBytes)).toEqual(["0", "1023", "512Mi", "7.25Gi"]);
});
