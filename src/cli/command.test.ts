import { expect, test } from "vitest";
import { text, toggle } from "../runtime/settings.ts";
import { defineCommand, runCommand } from "./command.ts";

async function valuesOf(line, env = {}) {
  let seen = {};
  const spec = defineCommand({
    usage: "try [name]",
    description: "",
    settings: { dryRun: toggle(""), zone: text("", "ZONE") },
    async run(values, [name]) {
      seen = { ...values, name };
    },
  });
  await runCommand(spec, line.split(" "), { env });
  return seen;
}

test("a switch leaves the next word alone, and a flag wins over its variable", async () => {
  expect(await valuesOf("-dry-run web --zone false", { NODETIDE_ZONE: "a" })).toEqual({
    dryRun: true,
    name: "web",
    zone: "false",
  });
});

test("a switch's value after a space is refused, with the spelling that works", async () => {
  await expect(valuesOf("--dry-run false")).rejects.toThrow("write --dry-run=false");
  expect(await valuesOf("--dry-run=false")).toMatchObject({ dryRun: false });
});
