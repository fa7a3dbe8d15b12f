// Installs every outside program ahead of the tests, so that no test's time limit includes a download.
import { outsideTool, TOOL_NAMES } from "./tools.ts";

for (const name of TOOL_NAMES) console.log(`${name}: ${await outsideTool(name)}`);
