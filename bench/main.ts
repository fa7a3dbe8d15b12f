// `npm run bench [-- NAME…]`: prints each figure with its method, target and baseline, and fails on a miss.
import { availableParallelism, loadavg } from "node:os";
import "../test/support/scrub-environment.ts";
import { messageOf } from "../src/runtime/errors.ts";
import { describeFigure, type Figure, isMiss } from "./figure.ts";

const SUITES = ["agent", "scaling", "felt", "planner", "gcp", "queue", "labels", "scale"];

const print = (line: string) => process.stdout.write(`${line}\n`);

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !SUITES.includes(name));
if (unknown) {
  process.stderr.write(`There is no benchmark "${unknown}". Name any of: ${SUITES.join(", ")}.\n`);
  process.exit(2);
}

print(`Node.js ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]?.toFixed(1)}.`);
print("The control plane is real. The kubelets and the clouds are simulated.");
let failures = 0;
for (const name of asked.length > 0 ? asked : SUITES) {
  print(`\n${name}`);
  try {
    const figures: Figure[] = await (await import(`./${name}.ts`)).measure();
    for (const figure of figures) print(describeFigure(figure));
    failures += figures.filter(isMiss).length;
  } catch (error) {
    print(`  FAILED ${messageOf(error)}`);
    failures++;
  }
}
print(failures === 0 ? "\nEvery target is met." : `\n${failures} missed or failed.`);
process.exit(failures === 0 ? 0 : 1);
