import { expect, test } from "vitest";
import { parseNodeGroups } from "./manifests.ts";

const group = (spec: string) => `kind: NodeGroup\nmetadata: {name: web}\nspec: {${spec}}\n`;
const AWS = "aws: {autoScalingGroup: web}";

test("reads NodeGroups among other objects and in a List, with their defaults", () => {
  const listed = { kind: "NodeGroup", metadata: { name: "db" }, spec: { aws: { autoScalingGroup: "db" } } };
  const text = [
    group(`${AWS}, autoscaling: {maxSize: 3}`),
    "kind: Service\n",
    "",
    JSON.stringify({ items: [listed] }),
  ];
  expect(parseNodeGroups(text.join("---\n"))).toMatchObject([
    { metadata: { name: "web" }, spec: { autoscaling: { minSize: 0, engine: "Builtin" } } },
    { metadata: { name: "db" } },
  ]);
});

test.each([
  ["kind: Service", "it holds no NodeGroup"],
  ["a: [", "line 1"],
  [
    `${group(AWS)}---\napiVersion: nodetide.io/v1alpha1\nkind: Nodegroup`,
    'no kind "Nodegroup": use NodeGroup',
  ],
  [`${group(AWS)}---\nmetadata: {name: db}`, "an object has no kind"],
  [group("replicas: 1"), "NodeGroup web: spec: set exactly one of aws and gcp"],
  [group(`${AWS}, autoscaling: {}`), "spec.autoscaling.maxSize"],
  [group(`${AWS}, autoscaling: {maxSize: 1, minsize: 1}`), "there is no field spec.autoscaling.minsize"],
  [group(`${AWS}, autoscaling: {maxSize: 1, minSize: 2}`), "minSize must not be above maxSize"],
  [
    group(`${AWS}, disruption: {windows: [{start: soon, end: "0 1 * * *"}]}`),
    "spec.disruption.windows[0].start",
  ],
])("refuses %j", (text, message) => {
  expect(() => parseNodeGroups(text)).toThrow(message);
});
