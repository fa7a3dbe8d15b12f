import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

/** Every cloud call that can end a machine, lower a size or lift protection. */
const CALLS =
  /new (Terminate\w+|SetDesiredCapacity|SetInstanceProtection|UpdateAutoScalingGroup|Delete(?:WarmPool|LifecycleHook|AutoScalingGroup)|PutWarmPool|UpdateNodegroupConfig|CompleteLifecycleAction|StopInstances|DetachInstances)Command\(|\.(deleteVm)\(/g;

test("docs/explanation/safety.md lists each call that can cost a machine, with the evidence that it needs", () => {
  const sources = readdirSync("src", { recursive: true }).filter(
    (file) => /(?<!\.test)\.ts$/.test(file) && !file.startsWith("sandbox"),
  );
  const made = sources.flatMap((file) =>
    [...readFileSync(`src/${file}`, "utf8").matchAll(CALLS)].map(([, aws]) => aws ?? "instances.delete"),
  );
  const table = readFileSync("docs/explanation/safety.md", "utf8");
  expect(made).toContain("TerminateInstanceInAutoScalingGroup");
  expect(made.filter((call) => !table.includes(`\`${call}\``))).toEqual([]);
});
