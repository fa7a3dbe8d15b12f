import { afterAll, expect, test } from "vitest";
import { computeAs, ZONE } from "../../../test/support/compute.ts";
import { eventually } from "../../../test/support/eventually.ts";
import { directAccess } from "../../cloud/access.ts";
import { Compute } from "../../cloud/gcp/compute.ts";
import { silentLog as log } from "../../runtime/log.ts";
import { systemClock } from "../../runtime/time.ts";
import { startGcp } from "../../sandbox/gcp/cloud.ts";
import { Ownership } from "./ownership.ts";
import { VmReader } from "./reader.ts";

const gcp = await startGcp({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
afterAll(() => gcp.close());
Object.assign(process.env, gcp.envFor("controller"));
const compute = new Compute(directAccess(log), process.env.NODETIDE_GCP_ENDPOINT);
const cache = { nodes: { list: () => [] }, nodesOfGroup: () => [] };
const reader = new VmReader({ compute, clusterName: "sandbox", cache, log, clock: systemClock });
const user = computeAs(gcp);

async function read(name, machines) {
  const spec = { gcp: { project: "sandbox", zones: [ZONE], instanceTemplate: "workers" } };
  const group = { metadata: { name, uid: name }, spec, status: { machines } };
  return (await reader.read(group, new AbortController().signal)).machines;
}

async function runningVm(name) {
  gcp.settings.listLagSeconds = 0;
  await user.insert({ name, labels: new Ownership("sandbox", name).labels });
  return eventually(async () => (await read(name)).find(({ state }) => state === "running") ?? false);
}

test("a listing that lags does not bring a deleted VM back", async () => {
  const vm = await runningVm("deleted");
  // A later change makes the simulation forget how this VM came to be, so the lag begins here.
  await user.insert({ name: "later" });
  gcp.settings.listLagSeconds = 3600;
  await user.delete(vm.id);
  await eventually(async () => !(await user.get(vm.id)));
  expect(
    await compute.listVms({ project: "sandbox", zone: ZONE }, "labels.nodetide-group = deleted"),
  ).toMatchObject([{ status: "RUNNING" }]);

  expect(await read("deleted")).toEqual([]);
  expect(await read("deleted", [{ ...vm, state: "gone" }])).toEqual([]);
});

test("a member that the listing shows is not asked for by name", async () => {
  const vm = await runningVm("member");
  gcp.calls.length = 0;
  expect(await read("member", [vm])).toEqual([vm]);
  expect(gcp.calls.map(({ action }) => action)).toEqual(["compute.instances.list"]);
});
