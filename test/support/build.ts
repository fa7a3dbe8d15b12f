import { execFileSync } from "node:child_process";
import { findBinaries } from "../../src/sandbox/tools/binaries.ts";

// Tests run the bundle that users run, so it must be current.
export default async function build() {
  execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
  // A first download shows its progress here, and counts against no test's time limit.
  await findBinaries();
}
