import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { freePort } from "./ports.ts";

const COUNT = 400;

test("no port is handed out twice, by one process or by two, though nothing listens on it yet", async () => {
  const ours = [];
  while (ours.length < COUNT) ours.push(await freePort());
  const script = `
    import { freePort } from ${JSON.stringify(new URL("ports.ts", import.meta.url))};
    for (let count = 0; count < ${COUNT}; count++) process.stdout.write(\`\${await freePort()} \`);`;
  const args = ["--import", "tsx", "--input-type=module", "-e", script];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(new Set([...ours, ...stdout.trim().split(" ").map(Number)]).size).toBe(2 * COUNT);
});
