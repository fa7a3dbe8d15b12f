import { expect, test } from "vitest";
import { isOutdatedBy, revisionOf } from "./launch-sources.ts";

const template = (version, more = {}) => ({ id: "lt-a", version, isTemplate: true, ...more });
const from = (Version, InstanceType = "m5.large", LaunchTemplateId = "lt-a") => ({
  InstanceType,
  LaunchTemplate: { LaunchTemplateId, Version },
});
const mixed = [
  template("2", { instanceType: "m5.large" }),
  template("7", { id: "lt-arm", instanceType: "m6g.large" }),
];
const aliased = [template("1", { imageId: "ami-new" })];
const configuration = [{ id: "blue", version: "1", isTemplate: false }];

test.each([
  ["the same version", [template("2")], from("2"), undefined, false],
  ["an earlier version", [template("2")], from("1"), undefined, true],
  ["a later version, after a revert", [template("2")], from("3"), undefined, true],
  ["a version that is no number", [template("2")], from("$Latest"), undefined, false],
  ["another template", [template("2")], from("2", "m5.large", "lt-b"), undefined, true],
  ["its override's own template", mixed, from("7", "m6g.large", "lt-arm"), undefined, false],
  ["an old version of that", mixed, from("6", "m6g.large", "lt-arm"), undefined, true],
  ["a type that is no longer listed", mixed, from("2", "c5.large"), undefined, true],
  ["any type, where attributes select", [template("2")], from("2", "c5.large"), undefined, false],
  ["the alias's image", aliased, from("1"), { imageId: "ami-new" }, false],
  ["its former image", aliased, from("1"), { imageId: "ami-old" }, true],
  ["an image that EC2 does not show yet", aliased, from("1"), undefined, false],
  ["the same launch configuration", configuration, { LaunchConfigurationName: "blue" }, undefined, false],
  ["a launch configuration that was deleted", configuration, {}, undefined, true],
  [
    "a launch configuration, in a group with a template",
    [template("1")],
    { LaunchConfigurationName: "blue" },
    undefined,
    true,
  ],
  ["the template, and attached", [template("1")], {}, { templateId: "lt-a", version: "1" }, false],
  ["no template, and attached", [template("1")], {}, { imageId: "ami-old" }, true],
  ["nothing that is known", [template("1")], {}, undefined, false],
])("an instance made from %s", (_, sources, ...[instance, origin, outdated]) => {
  expect(isOutdatedBy(sources, instance, origin)).toBe(outdated);
});

test("a revision changes with the image and the types, and not with their order", () => {
  expect(revisionOf(aliased)).toBe("lt-a/1/ami-new");
  expect(revisionOf(mixed.toReversed())).toBe(revisionOf(mixed));
  expect(revisionOf([...mixed, template("2", { instanceType: "c5.large" })])).not.toBe(revisionOf(mixed));
});
