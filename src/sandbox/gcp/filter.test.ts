import { expect, test } from "vitest";
import { parseFilter } from "./filter.ts";

const FIELDS = ["name", "status", "labels", "size"];
const resources = [
  { name: "web-1", status: "RUNNING", size: 9, labels: { team: "a" } },
  { name: "web-2", status: "TERMINATED", size: 10, labels: { team: "b" } },
  { name: "db", status: "RUNNING", size: 11 },
];

test.each([
  ["", "web-1 web-2 db"],
  ['labels.team="a"', "web-1"],
  ["labels.team != a", "web-2 db"],
  ["labels.team:*", "web-1 web-2"],
  ["labels.constructor:*", ""],
  ["name = web*", "web-1 web-2"],
  ["size <= 10", "web-1 web-2"],
  ["(status = RUNNING) (name != db)", "web-1"],
  ["name = db OR name = web-2 AND status = TERMINATED", "web-2"],
  ["name eq web", ""],
  ["(name eq web-(1|3)) (status ne TERM.*)", "web-1"],
])("%j selects %j", (filter, expected) => {
  const selected = resources.filter(parseFilter(filter, FIELDS));
  expect(selected.map(({ name }) => name).join(" ")).toBe(expected);
});

test.each([
  "name",
  "(name = a",
  "name = a)",
  "name = a AND",
  "name eq [",
  "(name eq a) (status = RUNNING)",
  "(name eq a) OR (name eq b)",
  "labels.nodetide.io/group = a",
])("%j is refused", (filter) => {
  expect(() => parseFilter(filter, FIELDS)).toThrow(/Invalid list filter/);
});
