import { expect, test } from "vitest";
import { describeLeftOver } from "./left-over.ts";

const machines = ["old", "new"].map((id) => ({ id, providerId: `gce://p/z/${id}` }));
const groupWith = (ledger, status = {}) => ({
  status: { ledger: { removals: [], ...ledger }, machines, ...status },
});
const removal = (fields) => ({ id: "old", surge: true, state: "Verifying", ...fields });
const named = (group, others = []) =>
  describeLeftOver(group, [group, ...others], []).flatMap(
    (line) => /delete (\w+) --zone z --project p$/.exec(line)?.[1] ?? [],
  );

test.for([
  ["Verifying", ["new"]],
  ["Draining", ["old"]],
  ["Terminating", []],
])("a replacement that stopped in %s leaves over %j", ([state, ids]) => {
  expect(named(groupWith({ removals: [removal({ state, launchFirst: true, replacement: "new" })] }))).toEqual(
    ids,
  );
});

test.for([
  [false, [[], ["new"]]],
  [true, [["old"], []]],
])("a consolidation whose drains have begun (%s) leaves over %j", ([begun, ids]) => {
  const dear = groupWith({ removals: [removal({ consolidation: { begun, launch: [{}] } })] });
  const joins = [
    { id: "old", at: 1 },
    { id: "new", at: 9 },
  ];
  const cheap = groupWith({ launched: { count: 1, at: 5 } }, { joins });
  expect([named(dear, [cheap]), named(cheap, [dear])]).toEqual(ids);
});
