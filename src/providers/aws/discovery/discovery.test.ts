import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { LABELS } from "../../../api/marks.ts";
import { namesFor } from "./identity.ts";
import { planDiscovery } from "./plan.ts";
import { parseSelectors } from "./selector.ts";
import { sizingFor } from "./sizing.ts";

const OPTION = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";
const SIZING = {
  minSize: 1,
  maxSize: 5,
  engine: "Builtin",
  scaleDownAfter: "10m",
  scaleDownUtilizationPercent: 50,
};
const EKS = { cluster: "prod", name: "web" };

const found = (rest = {}) => ({ name: "web", minSize: 1, maxSize: 5, tags: new Map(), ...rest });
const usersGroup = (name, aws, metadata = {}) => ({ metadata: { name, ...metadata }, spec: { aws } });
const discovered = (spec = {}, metadata = {}) => ({
  metadata: { name: "web", labels: { [LABELS.discovered]: "true" }, ...metadata },
  spec: { aws: { autoScalingGroup: "web" }, autoscaling: { ...SIZING, spareNodes: 2 }, ...spec },
});

describe("selectors", () => {
  test("are read as cluster-autoscaler reads them", () => {
    const selectors = parseSelectors("asg:tag=c; asg:tag=d=", parseSelectors("asg:tag=eks:a/b, k=v=w"));
    expect(selectors.map((one) => Object.fromEntries(one))).toEqual([
      { "eks:a/b": "", k: "v=w" },
      { c: "" },
      { d: "" },
    ]);
  });

  test.for([
    ["mig:namePrefix=a", /only Auto Scaling groups/],
    ["asg:name=a", /use asg:tag=/],
    ["asg:tag=", /key is empty/],
    ["asg:tag=a,", /key is empty/],
    ["asg:tag=a=1,a=2", /named twice/],
    ["asg:tag=a,asg:tag=b", /put ; between/],
  ])("%s is refused", ([text, message]) => {
    expect(() => parseSelectors(text)).toThrow(message);
  });
});

describe("names", () => {
  test("are the group's own where Kubernetes allows it, and else stay apart", () => {
    expect(namesFor({ autoScalingGroup: "web" })[0]).toBe("web");
    expect(namesFor({ eksNodeGroup: EKS })[0]).toBe("web");
    expect(namesFor({ autoScalingGroup: "Web.A" })).toEqual([expect.stringMatching(/^web-a-[0-9a-f]{8}$/)]);
    expect(namesFor({ autoScalingGroup: "Web.A" })).not.toEqual(namesFor({ autoScalingGroup: "web_a" }));
  });

  test("are always DNS labels", () => {
    const property = fc.property(
      fc.string({ minLength: 1, maxLength: 255, size: "max" }),
      (autoScalingGroup) =>
        namesFor({ autoScalingGroup }).every((name) => /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)),
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe("option tags", () => {
  const read = (options) => {
    const tags = new Map(Object.entries(options).map(([key, value]) => [OPTION + key, value]));
    return sizingFor(found({ tags }), "Builtin");
  };

  test("set the wait and the threshold", () => {
    expect(read({ scaledownunneededtime: "2m0s", scaledownutilizationthreshold: "0.57" })).toEqual({
      sizing: { ...SIZING, scaleDownAfter: "2m0s", scaleDownUtilizationPercent: 57 },
      ignored: [],
    });
  });

  test.for([
    ["scaledownunneededtime", "10", /use a duration/],
    ["scaledownutilizationthreshold", "50", /from 0 to 1/],
    ["scaledownutilizationthreshold", "", /from 0 to 1/],
    ["scaledownunreadytime", "20m", /no such setting/],
  ])("%s=%s changes nothing, and says why", ([option, value, why]) => {
    expect(read({ [option]: value })).toEqual({ sizing: SIZING, ignored: [expect.stringMatching(why)] });
  });
});

describe("the plan", () => {
  const web = { autoScalingGroup: "web" };
  const deleting = { deletionTimestamp: "2026-01-01T00:00:00Z" };
  const lastApplied = { annotations: { "kubectl.kubernetes.io/last-applied-configuration": "{}" } };

  test.for([
    ["makes a NodeGroup for a new group", [found()], [], ["create"]],
    ["leaves one that is in step, with a user's edits", [found()], [discovered()], []],
    ["follows the bounds", [found({ maxSize: 9 })], [discovered()], ["update"]],
    ["leaves a pinned size", [found()], [discovered({ autoscaling: undefined, replicas: 2 })], []],
    ["gives up one that is not listed", [], [discovered()], ["lose"]],
    [
      "leaves a user's group, listed or not",
      [found()],
      [usersGroup("a", web), usersGroup("b", { autoScalingGroup: "x" })],
      [],
    ],
    ["knows a user's claim through EKS", [found({ eks: EKS })], [usersGroup("a", { eksNodeGroup: EKS })], []],
    ["yields to a user's group", [found()], [discovered(), usersGroup("a", web)], ["yield"]],
    ["does not yield to one that is going", [found()], [discovered(), usersGroup("a", web, deleting)], []],
    ["waits for a deletion to end", [found({ maxSize: 9 })], [discovered({}, deleting)], []],
    ["lets go of one that a user applied", [], [discovered({}, lastApplied)], ["disown"]],
    [
      "or applied on the server",
      [],
      [discovered({}, { managedFields: [{ operation: "Apply" }] })],
      ["disown"],
    ],
    ["or copied", [found({ maxSize: 9 })], [discovered({}, { name: "copy" })], ["disown"]],
  ])("%s", ([, listing, groups, kinds]) => {
    expect(planDiscovery(listing, groups, "Builtin").map(({ kind }) => kind)).toEqual(kinds);
  });

  test("with no engine, stops sizing", () => {
    expect(planDiscovery([found()], [discovered()], "None")).toMatchObject([
      { kind: "update", sizing: undefined },
    ]);
    expect(planDiscovery([found()], [discovered({ autoscaling: undefined })], "None")).toEqual([]);
  });
});
