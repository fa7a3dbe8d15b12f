// What a release is doing when it is upgraded. record.ts has the release play each story, and
// test/e2e/upgrade.test.ts has today's controller take over after each step.

import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { MANAGED } from "../../src/sandbox/termination-handler.ts";
import { ZONE } from "../support/compute.ts";

const zones = ["us-east-1a"];
const additionalTags = { team: "search" };
const gcp = { project: "sandbox", zones: [ZONE], instanceTemplate: "workers", provisioningModel: "Spot" };
const warmPool = { maxPreparedCapacity: 2, reuseOnScaleIn: true };

/**
 * `group` is the Auto Scaling group, and `spec` the NodeGroup's. The machine with the story's pod meets the
 * `interruption`, or else `replicas` takes each value of `sizes` in turn.
 */
export const STORIES = {
  "spot-replacement": {
    group: { size: 1, zones, spot: true },
    spec: { replicas: 1, aws: { additionalTags } },
    interruption: "spot",
  },
  "queue-replacement": {
    group: { size: 1, zones, spot: true, tags: MANAGED },
    spec: { replicas: 1, aws: {} },
    interruption: "spot",
    queue: true,
  },
  "gcp-replacement": {
    spec: { replicas: 1, gcp: { ...gcp, instanceTerminationAction: "Stop" } },
    interruption: "preempt",
  },
  parking: {
    group: { size: 2, zones, userData: addBootGate("", "al2023") },
    spec: { replicas: 2, aws: { additionalTags, warmPool } },
    sizes: [1, 2],
  },
};
