import { expect, test } from "vitest";
import { checkMarkOnly } from "./installation.ts";
import { installationOf } from "./read-installation.ts";

const program = (...words) => ({ title: "DaemonSet a", words, env: {}, readsNotices: true });

test.each([
  ["no controller", [], 1],
  ["a controller that does not drain", [program("--finish-drains=false")], 1],
  ["a default controller", [program()], 0],
])("an agent that only marks, beside %s", (_, controllers, warnings) => {
  const agents = [program("--mark-only"), program()];
  expect(checkMarkOnly({ agents, controllers })).toHaveLength(warnings);
});

const off = (kind) => `--enable-${kind}-draining=false`;

test.for([
  { words: ["agent"], part: "agents", readsNotices: true },
  {
    words: ["agent", ...["spot-interruption", "scheduled-event", "asg-lifecycle"].map(off)],
    part: "agents",
    readsNotices: false,
  },
  { words: ["controller"], part: "controllers", readsNotices: false },
  { words: ["controller", "--queue-url", "q"], part: "controllers", readsNotices: true },
  { words: [], env: { ENABLE_SQS_TERMINATION_DRAINING: "false" }, part: "agents", readsNotices: true },
  { words: [], env: { QUEUE_URL: "q" }, part: "controllers", readsNotices: true },
  { words: ["doctor"], part: "others", readsNotices: undefined },
])("$words with $env is among the $part", ({ words, env = {}, part, readsNotices }) => {
  const found = installationOf([{ identity: "nodetide", words, env }])[part];
  expect(found.map((one) => one.readsNotices)).toEqual([readsNotices]);
});
