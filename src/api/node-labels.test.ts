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

test("a VM's Node gets the zone and region that it lacks, and keeps those that it has", () => {
  const [zone, region] = ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"];
  const changesWith = (labels) =>
    labelChanges(
      {
        metadata: { labels: { [instanceId]: "vm", ...labels } },
        spec: { providerID: "gce://p/europe-west4-b/vm" },
      },
      { cloud: "gcp", id: "vm" },
    );
  expect(changesWith({})).toEqual({ [zone]: "europe-west4-b", [region]: "europe-west4" });
  expect(changesWith({ [zone]: "rack-1" })).toEqual({ [region]: "europe-west4" });
});
