// Builds nodetide without one of its safeguards, to show that the checker then fails.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

type Edit = [file: string, find: string, replacement: string];

export const SAFEGUARDS: Record<string, { edits: Edit[] }> = {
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
};

/** Gives the folder of a changed copy, with its program built in dist/. */
export function buildWithout(safeguard: string): string {
  const folder = mkdtempSync(join(tmpdir(), "nodetide-unsafe-"));
  for (const path of ["src", "scripts", "charts", "package.json", "tsconfig.json"]) {
    cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  }
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  for (const [file, find, replacement] of SAFEGUARDS[safeguard].edits) {
    const source = readFileSync(join(folder, file), "utf8");
    if (!source.includes(find)) throw new Error(`${file} no longer has ${find}: update ${import.meta.url}`);
    writeFileSync(join(folder, file), source.replace(find, replacement));
  }
  execFileSync(process.execPath, [join(folder, "scripts/build.mjs")], { stdio: "inherit" });
  return folder;
}
