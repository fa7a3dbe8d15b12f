import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path/posix";
import { expect, test } from "vitest";

/** A folder of src/ imports only from itself and from later rows. Type imports count. */
const ORDER = [
  ["cli"],
  ["agent", "controller", "sandbox"],
  ["externalgrpc", "dashboard", "doctor"],
  ["report", "providers"],
  ["termination"],
  ["webhook", "cluster"],
  ["disruption"],
  ["ledger"],
  ["planner"],
  ["inventory"],
  ["kube"],
  ["api"],
  ["runtime"],
];
const PURE = ["disruption", "ledger", "planner", "inventory"];

const folderOf = (file) => file.split("/")[0];
const cloudOf = (file) => /^providers\/([^/]+)\//.exec(file)?.[1];
const rowOf = (folder) => ORDER.findIndex((row) => row.includes(folder));

function brokenRule(from, to) {
  const [source, target] = [folderOf(from), folderOf(to)];
  if (cloudOf(to) && cloudOf(to) !== cloudOf(from)) {
    const mayKnow = from === "providers/index.ts" || from === "cli/commands/userdata.ts";
    if (!mayKnow) return "only providers/index.ts imports a cloud";
  }
  if (source === target) return undefined;
  if (rowOf(source) < 0 || rowOf(target) <= rowOf(source)) return "against the order";
  if (PURE.includes(source) && target === "kube") return "a pure folder calls no API";
  if (target === "sandbox" && from !== "cli/commands/sandbox.ts")
    return "only its command imports the sandbox";
  // Otherwise one misreading of a cloud's documents could hide another.
  if (source === "sandbox" && rowOf(target) < rowOf("kube"))
    return "the sandbox shares no code with what it tests";
  return undefined;
}

function cyclesIn(graph) {
  const cycles = [];
  const done = new Set();
  function visit(file, path) {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(" → "));
    else if (!done.has(file)) for (const next of graph.get(file) ?? []) visit(next, [...path, file]);
    done.add(file);
  }
  for (const file of graph.keys()) visit(file, []);
  return cycles;
}

const importsOf = (file, source) =>
  [...source.matchAll(/\b(?:from |import |import\()"(\.[^"]+)"/g)].map(([, path]) =>
    join(dirname(file), path),
  );

const graph = new Map(
  readdirSync("src", { recursive: true })
    .filter((file) => /(?<!\.test)\.tsx?$/.test(file))
    .map((file) => [file, importsOf(file, readFileSync(`src/${file}`, "utf8"))]),
);

test("every import follows the rules", () => {
  expect(graph.get("cli/main.ts")).toContain("cli/command.ts");
  const broken = [...graph].flatMap(([from, targets]) =>
    targets.filter((to) => brokenRule(from, to)).map((to) => `${from} → ${to}: ${brokenRule(from, to)}`),
  );
  expect(broken).toEqual([]);
});

test("no file imports itself through others", () => {
  // A simulated cloud's resources refer to their account, and it to them.
  const outsideSimulators = [...graph].filter(([file]) => !/^sandbox\/(aws|gcp)\//.test(file));
  expect(cyclesIn(new Map(outsideSimulators))).toEqual([]);
});

test.for([
  ["kube/a.ts", 'import type { B } from "../planner/b.ts";'],
  ["agent/a.ts", 'export { b } from "../controller/b.ts";'],
  ["unlisted/a.ts", 'import "../runtime/b.ts";'],
  ["ledger/a.ts", 'import { b } from "../kube/b.ts";'],
  ["providers/gcp/a.ts", 'import { b } from "../aws/b.ts";'],
  ["doctor/a.ts", 'await import("../providers/aws/b.ts");'],
  ["cli/a.ts", 'import { b } from "../sandbox/b.ts";'],
  ["sandbox/a.ts", 'import { b } from "../providers/b.ts";'],
])("%s is refused: %s", ([file, source]) => {
  expect(importsOf(file, source).filter((to) => brokenRule(file, to))).toHaveLength(1);
});

test("a cycle is found", () => {
  expect(cyclesIn(new Map(Object.entries({ a: ["b"], b: ["c"], c: ["b"] })))).toEqual(["b → c → b"]);
});
