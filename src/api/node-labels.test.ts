import { expect, test } from "vitest";
import { LABELS } from "./marks.ts";
import { labelChanges } from "./node-labels.ts";

const { instanceId, lifecycle, nodeGroup, eksctlInstanceId, eksctlLifecycle } = LABELS;
const ours = { [instanceId]: "i-1", [lifecycle]: "spot" };
const eksctls = { [eksctlInstanceId]: "i-1", [eksctlLifecycle]: "spot" };
const both = { ...ours, ...eksctls };

test.for([
  { name: "labels a new AWS node in both spellings", changes: both },
  { name: "changes nothing that is right", labels: both, changes: {} },
  { name: "leaves out eksctl's labels on request", options: { eksctl: false }, changes: ours },
  { name: "leaves them out on GCP", facts: { cloud: "gcp" }, changes: ours },
  {
    name: "corrects its own labels and never eksctl's",
    labels: { ...both, [lifecycle]: "on-demand", [eksctlLifecycle]: "on-demand" },
    changes: { [lifecycle]: "spot" },
  },
  { name: "keeps what it does not know", labels: both, facts: { lifecycle: undefined }, changes: {} },
  { name: "skips a value that no label can hold", labels: both, facts: { lifecycle: "<html>" }, changes: {} },
  {
    name: "removes the group of a machine that is in none",
    labels: { ...both, [nodeGroup]: "old" },
    facts: { nodeGroup: null },
    changes: { [nodeGroup]: null },
  },
])("$name", ({ labels, facts, options, changes }) => {
  const machine = { cloud: "aws", id: "i-1", lifecycle: "spot", ...facts };
  expect(labelChanges({ metadata: { labels } }, machine, options)).toEqual(changes);
});
