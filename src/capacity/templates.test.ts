import { expect, test } from "vitest";
import { group, machine, node } from "../inventory/testing/machines.ts";
import { observedTemplate, templateFromShape, zonalTemplates } from "./templates.ts";

function ready(serial, labels, allocatable, fields) {
  const { metadata, spec, status } = node(serial);
  const described = { metadata: { ...metadata, labels }, spec, status: { ...status, allocatable } };
  return { ...machine(serial, fields), phase: "Ready", node: described };
}

test("a template promises only what every present node has", () => {
  const machines = [
    ready(1, { team: "a", byHand: "yes" }, { cpu: "4", memory: "8Gi" }),
    ready(2, { team: "a" }, { cpu: "1930m", memory: "16Gi" }),
    ready(3, { team: "old" }, { cpu: "1" }, { outdated: true }),
  ];
  expect(observedTemplate(machines)).toEqual({
    labels: { team: "a" },
    taints: [],
    allocatable: { cpu: "1930m", memory: "8Gi" },
  });
});

test("from zero it has the cloud's shape, the hints, and the labels that will be added", () => {
  const nodeHints = { labels: { team: "a" }, taints: [{ key: "gpu", effect: "NoSchedule" }] };
  const hinted = group({ autoscaling: { maxSize: 1, nodeHints } });
  const shape = {
    instanceType: "m5.large",
    architecture: "amd64",
    cpus: 2,
    memoryMiB: 1000,
    labels: {},
    taints: [],
  };
  expect(zonalTemplates(hinted, { zones: ["a", "b"] }, templateFromShape(shape, hinted))[1]).toMatchObject({
    labels: { team: "a", "topology.ebs.csi.aws.com/zone": "b", "nodetide.io/node-group": "workers" },
    taints: nodeHints.taints,
    allocatable: { cpu: "2", memory: "950Mi", "ephemeral-storage": "18432Mi" },
  });
});
