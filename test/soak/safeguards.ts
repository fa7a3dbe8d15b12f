// Runs nodetide without one of its safeguards, to show that the checker then fails.

import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const LOGS = join(ROOT, "soak-logs");

type Edit = [file: string, find: string, replacement: string];

const IGNORE_BUDGETS: Edit = ["src/planner/budgets.ts", "this.#byNamespace.get(namespace)", "undefined"];

export const SAFEGUARDS: Record<string, { edits: Edit[] }> = {
  "unnamed-nodes": {
    edits: [
      [
        "src/cluster/evidence.ts",
        "{ ...machine, doubt, possibleNode: { name, ready: isNodeReady(match) } }",
        "{ ...machine, seenLaunching: true }",
      ],
    ],
  },
  "other-clusters": {
    edits: [
      ["src/cluster/membership.ts", "if (cloud.ownsMachines) return { proven", "if (true) return { proven"],
    ],
  },
  weights: {
    edits: [["src/providers/aws/client/weights.ts", "all.every((weight) => weight === 1)", "true"]],
  },
  "drain-first": {
    edits: [
      [
        "src/disruption/executor.ts",
        'state = "Draining", ...command }) => {',
        'state = "Drained", ...command }) => {',
      ],
      ["src/disruption/executor.ts", "!isWaitingToDrain(removal) && isOpenAgain(machine, view)", "false"],
      ["src/cluster/stop-check.ts", "(await confirmSafeToStop(cluster, machine))", "true"],
    ],
  },
  eviction: {
    edits: [
      IGNORE_BUDGETS,
      [
        "src/termination/eviction.ts",
        'kube.request({ method: "POST", path, body, signal })',
        "kube.delete(PODS, this.#pod.metadata, { signal })",
      ],
    ],
  },
  "own-taints-only": {
    edits: [
      [
        "src/termination/marks.ts",
        "present.filter(({ key }) => !removed.includes(key))",
        "present.slice(0, 0)",
      ],
    ],
  },
  bounds: { edits: [["src/ledger/bounds.ts", "clamp(autoscaling.maxSize, min, max)", "Math.min(max, 9)"]] },
  release: {
    edits: [["src/controller/nodegroup/reconcile.ts", "else await run(releaseNodes(context));", "else;"]],
  },
  "no-loops": {
    edits: [
      IGNORE_BUDGETS,
      ["src/ledger/removal-backoff.ts", "now + Math.min(FIRST_MS * 2 ** times, LONGEST_MS)", "now"],
    ],
  },
  "pod-owner": {
    edits: [
      [
        "src/api/released-pod.ts",
        "[...(pod.metadata.ownerReferences ?? []), owner]",
        "pod.metadata.ownerReferences",
      ],
    ],
  },
  usable: {
    edits: [["src/controller/nodegroup/health.ts", "present.some((one) => !whyUnusable(one))", "true"]],
  },
};

const isMade = ([file, find]: Edit) => !readFileSync(join(ROOT, file), "utf8").includes(find);

/** True in the copy that `runWithout` makes. */
export const lacks = (safeguard: string) => SAFEGUARDS[safeguard].edits.every(isMade);

/** Runs the soak in a changed copy of the project, and gives its exit code. */
export function runWithout(safeguard: string, args: string[]): number {
  const folder = mkdtempSync(join(tmpdir(), "nodetide-unsafe-"));
  try {
    for (const path of ["src", "test", "scripts", "charts", "examples", "package.json", "tsconfig.json"]) {
      cpSync(join(ROOT, path), join(folder, path), { recursive: true });
    }
    symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
    for (const [file, find, replacement] of SAFEGUARDS[safeguard].edits) {
      const source = readFileSync(join(folder, file), "utf8");
      if (!source.includes(find)) throw new Error(`${file} no longer has ${find}: update ${import.meta.url}`);
      if (replacement.includes(find)) throw new Error(`The replacement of ${find} must not contain it`);
      writeFileSync(join(folder, file), source.replaceAll(find, replacement));
    }
    const options = { cwd: folder, stdio: "inherit" } as const;
    execFileSync(process.execPath, ["scripts/build.mjs"], options);
    return (
      spawnSync(process.execPath, ["--import", "tsx", "test/soak/main.ts", ...args], options).status ?? 2
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}
