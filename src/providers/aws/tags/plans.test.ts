import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseTags } from "./default-tags.ts";
import { planGroupTags } from "./group-plan.ts";
import { planInstanceTags } from "./instance-plan.ts";
import { RecentWrites } from "./recent-writes.ts";

const tag = (value, propagate = true) => ({ value, propagate });
const numbered = (count, prefix = "k") =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${prefix}${index}`, "v"]));

const EKS_TAGS = {
  "kubernetes.io/cluster/default_prod": "owned",
  "eks:cluster-name": "default_prod",
  "eks:nodegroup-name": "workers",
  "k8s.io/cluster-autoscaler/enabled": "true",
  "k8s.io/cluster-autoscaler/default_prod": "owned",
};
const GPU = "k8s.io/cluster-autoscaler/node-template/label/gpu";

function plan({ declared = {}, actual = {}, ...rest }) {
  return planGroupTags({
    declared: new Map(Object.entries(declared)),
    actual: new Map(
      Object.entries(actual).map(([key, one]) => [key, typeof one === "string" ? tag(one) : one]),
    ),
    owned: [],
    pruning: "Owned",
    managedTags: ["aws-node-termination-handler/managed", "ours/managed"],
    tagsInMetadata: false,
    ...rest,
  });
}

describe("a group's tags", () => {
  test.for([
    ["sets a missing tag", { declared: { team: "a" } }, { set: [["team", tag("a")]] }],
    ["sets an empty value", { declared: { team: "" } }, { set: [["team", tag("")]] }],
    ["corrects a value", { declared: { team: "a" }, actual: { team: "b" } }, { set: [["team", tag("a")]] }],
    [
      "corrects a propagate flag",
      { declared: { team: "a" }, actual: { team: tag("a", false) } },
      { set: [["team", tag("a")]] },
    ],
    ["writes nothing when all agrees", { declared: { team: "a" }, actual: { team: "a", other: "b" } }, {}],
    [
      "removes only the tag that it set",
      { actual: { ...EKS_TAGS, team: "a", other: "b" }, owned: ["team"] },
      { remove: ["team"], dropped: ["team"] },
    ],
    ["drops a key that is gone already", { owned: ["team"] }, { dropped: ["team"] }],
    [
      "keeps a reserved tag even if the record claims it",
      { actual: EKS_TAGS, owned: ["eks:cluster-name"] },
      {},
    ],
    [
      "spares the protected tags when it prunes the unlisted",
      {
        pruning: "Unlisted",
        declared: { team: "a" },
        actual: {
          ...EKS_TAGS,
          [GPU]: "true",
          "aws:cloudformation:stack-name": "s",
          Name: "n",
          "aws-node-termination-handler/managed": "",
          "ours/managed": "",
          team: "a",
          name: "n",
        },
      },
      { remove: ["name"] },
    ],
    ["sets a node-template tag", { declared: { [GPU]: "true" } }, { set: [[GPU, tag("true")]] }],
    [
      "will not change a tag that an autoscaler finds the group by",
      { declared: { "k8s.io/cluster-autoscaler/enabled": "false" }, actual: EKS_TAGS },
      { refused: ["k8s.io/cluster-autoscaler/enabled"] },
    ],
    [
      "nor its propagate flag",
      {
        declared: { "k8s.io/cluster-autoscaler/enabled": "true" },
        actual: { "k8s.io/cluster-autoscaler/enabled": tag("true", false) },
      },
      {},
    ],
    [
      "never invents the ownership tag",
      { declared: { "kubernetes.io/cluster/prod": "owned" } },
      { refused: ["kubernetes.io/cluster/prod"] },
    ],
    [
      "does not start to propagate such a key where it cannot tell",
      { declared: { "example.com/team": "a" }, tagsInMetadata: undefined },
      {
        set: [["example.com/team", { value: "a", propagate: false }]],
        unpropagated: ["example.com/team"],
        unsure: true,
      },
    ],
    [
      "does not propagate a key that instance metadata cannot show",
      { declared: { "example.com/team": "a", cost: "1" }, tagsInMetadata: true },
      {
        set: [
          ["example.com/team", tag("a", false)],
          ["cost", tag("1")],
        ],
        unpropagated: ["example.com/team"],
        forInstances: new Map([["cost", "1"]]),
      },
    ],
  ])("%s", ([, facts, expected]) => {
    expect(plan(facts)).toMatchObject({
      set: [],
      remove: [],
      dropped: [],
      refused: [],
      excess: 0,
      ...expected,
    });
  });

  test("counts others' tags toward the limit, but not AWS's own or those about to go", () => {
    const actual = { ...numbered(49), "aws:cloudformation:stack-name": "s" };
    expect(plan({ actual, declared: { a: "" } }).excess).toBe(0);
    expect(plan({ actual, declared: { a: "", b: "", c: "" } }).excess).toBe(2);
    expect(plan({ actual, declared: { a: "", b: "" }, owned: ["k0"] }).excess).toBe(0);
  });

  test("one plan is always enough, and leaves the tags of EKS as they were", () => {
    const key = fc.constantFrom("a", "b", "c/d", "Name", GPU, ...Object.keys(EKS_TAGS));
    const tags = fc.dictionary(key, fc.constantFrom("", "x", "y"));
    const facts = fc.record({
      declared: tags,
      others: tags,
      owned: fc.subarray(["a", "b", "c/d", "Name", GPU]),
      pruning: fc.constantFrom("Owned", "Unlisted"),
      tagsInMetadata: fc.boolean(),
    });
    const property = fc.property(facts, ({ others, ...rest }) => {
      const actual = { ...others, ...EKS_TAGS };
      const { set, remove } = plan({ ...rest, actual });
      for (const name of remove) delete actual[name];
      Object.assign(actual, Object.fromEntries(set));
      expect(actual).toMatchObject(EKS_TAGS);
      expect(plan({ ...rest, actual })).toMatchObject({ set: [], remove: [] });
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe("instances' tags", () => {
  const instance = (InstanceId, tags = {}, rest = {}) => ({
    InstanceId,
    Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })),
    ...rest,
  });
  const wanted = new Map([["cost", "42"]]);

  test("groups like changes, and removes only stale keys", () => {
    const instances = [
      instance("a"),
      instance("b", { cost: "1", other: "x" }),
      instance("c", { cost: "42", old: "x" }),
      instance("d", { cost: "42" }),
      instance("e", {}, { State: { Name: "shutting-down" } }),
    ];
    expect(planInstanceTags(instances, wanted, ["old"]).changes).toEqual([
      { ids: ["a", "b"], set: [["cost", "42"]], remove: [] },
      { ids: ["c"], set: [], remove: ["old"] },
    ]);
  });

  test("a full instance does not hold up the others", () => {
    expect(planInstanceTags([instance("a", numbered(50)), instance("b")], wanted, [])).toEqual({
      changes: [{ ids: ["b"], set: [["cost", "42"]], remove: [] }],
      full: ["a"],
    });
  });

  test("an instance that shows tags in its metadata gets no key that it would refuse", () => {
    const showing = instance("a", {}, { MetadataOptions: { InstanceMetadataTags: "enabled" } });
    const { changes } = planInstanceTags([showing], new Map([...wanted, ["a/b", "c"]]), []);
    expect(changes).toEqual([{ ids: ["a"], set: [["cost", "42"]], remove: [] }]);
  });
});

describe("recent writes", () => {
  const before = new Map([["old", tag("x")]]);
  const after = new Map([["new", tag("y")]]);
  const written = () => {
    const recent = new RecentWrites();
    recent.note("old", undefined, 10);
    recent.note("new", tag("y"), 10);
    return recent;
  };

  test("stand in for a lagging reading, for a while", () => {
    expect(written().over(before, 9)).toEqual(after);
    expect(written().over(before, 10)).toEqual(before);
  });

  test("hide no drift once a reading has shown them", () => {
    const recent = written();
    recent.over(after, 1);
    expect(recent.over(before, 2)).toEqual(before);
  });
});

describe("--default-tags", () => {
  test("reads pairs, as people type them", () => {
    const tags = parseTags(" team = a b,empty=,\nurl=x=y,list=a\\,b,__proto__=é,", parseTags("first=1"));
    expect([...tags]).toEqual([
      ["first", "1"],
      ["team", "a b"],
      ["empty", ""],
      ["url", "x=y"],
      ["list", "a,b"],
      ["__proto__", "é"],
    ]);
  });

  test.for([
    ["team", /"team" has no value/],
    ["=a", /1 to 128/],
    [`${"k".repeat(129)}=a`, /1 to 128/],
    [`k=${"v".repeat(257)}`, /at most 256/],
    ["a=1\nb=2", /control character/],
    ["AWS:x=1", /reserved: remove AWS:x/],
    ["kubernetes.io/cluster/prod=owned", /reserved/],
    ["k=aws:x", /values that start with aws:/],
    ["a=1,a=2", /a is given twice/],
    [
      Object.keys(numbered(51))
        .map((key) => `${key}=v`)
        .join(),
      /at most 50/,
    ],
  ])("refuses bad input %#", ([text, message]) => {
    expect(() => parseTags(text)).toThrow(message);
  });
});
