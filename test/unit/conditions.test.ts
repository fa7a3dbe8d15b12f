import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CONDITIONS } from "../../src/api/conditions.ts";
import { GROUP_METHODS } from "../../src/disruption/methods.ts";

/** The ways in which the source names a reason. The first group of each holds one or more string literals. */
const FORMS = [
  /\b(?:condition(?:True|False)|TerminalError|terminal)\(\s*([^,`]*),/g,
  /\b(?:reason|eventReason)(?:: | = )([^,;`{}]*)/g,
  /#(?:warn|recordEvent)\(\s*\w+,\s*("\w+")/g,
  /\bconst (?:RETRYING|NEVER_JOINED) = ("\w+")/g,
  /\btype (?:\w+Reason|GcpProblem) =([^;]*);/g,
  /\bconst ACTIONS = \{([^}]*)\}/g,
];

/** Compute Engine failures that users see as `Retrying` or `StockOut`. */
const INTERNAL = ["Unavailable", "Unauthenticated", "OutOfStock"];
/** The scheduler's own, which a forecast gives to the pods that it imagines. */
const FOREIGN = ["Unschedulable"];

function reasonsIn(source) {
  const code = source.replace(/\/\*.*?\*\//gs, "").replace(/[=!]== "\w+"/g, "");
  return FORMS.flatMap((form) => [...code.matchAll(form)]).flatMap(([, literals]) =>
    [...literals.matchAll(/"([A-Z]\w+)"/g)].map(([, name]) => name),
  );
}

const names = new Set([
  ...Object.values(CONDITIONS),
  ...GROUP_METHODS.map(({ reason }) => `Machine${reason}`),
  ...readdirSync("src", { recursive: true })
    .filter((file) => /(?<!\.test)\.ts$/.test(file) && !/^sandbox|\/testing\//.test(file))
    .flatMap((file) => reasonsIn(readFileSync(`src/${file}`, "utf8")))
    .filter((name) => !INTERNAL.includes(name) && !FOREIGN.includes(name)),
]);

const page = readFileSync("docs/reference/conditions.md", "utf8");
const missingFrom = (text) => [...names].filter((name) => !text.includes(`\`${name}\``));

test("the reference has every condition, reason and Event", () => {
  expect(missingFrom(page)).toEqual([]);
});

test.for([
  "VmsDeleted",
  "NoUsableNode",
  "KeepsDisks",
  "NewerLedger",
  "NoRegion",
  "NeverJoined",
  "SubnetFull",
  "MachineExpired",
  "ScaleUp",
  "OutOfService",
  "TakenOver",
  "EvictingByTaint",
  "ASGLifecycle",
  "PreDrain",
])("a page without %s is found out", (name) => {
  expect(missingFrom(page.replaceAll(`\`${name}\``, ""))).toEqual([name]);
});
