import { afterAll, expect, test } from "vitest";
import { TestClock } from "../../../../test/support/clock.ts";
import { computeAs, ZONE } from "../../../../test/support/compute.ts";
import { waitFor } from "../../../../test/support/wait.ts";
import { silentLog as log } from "../../../runtime/log.ts";
import { startGcp } from "../../../sandbox/gcp/cloud.ts";
import { directAccess } from "../../access.ts";
import { Compute } from "../client/compute.ts";
import { InstanceTemplates } from "./instance-templates.ts";
import { newVmName, Ownership } from "./ownership.ts";
import { VmReader } from "./reader.ts";

const gcp = await startGcp({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
afterAll(() => gcp.close());
Object.assign(process.env, gcp.envFor("controller"));
const compute = new Compute(directAccess(log), process.env.NODETIDE_GCP_ENDPOINT);
const cache = { nodes: { list: () => [] }, nodesOfGroup: () => [], nodesOfMachine: () => [] };
const cluster = { name: "sandbox", uid: "here" };
const clock = new TestClock();
const reader = new VmReader({
  compute,
  templates: new InstanceTemplates(compute, clock),
  cluster: async () => cluster,
  cache,
  log,
  clock,
});
const user = computeAs(gcp);

async function read(name, machines, zones = [ZONE], ledger = undefined) {
  await clock.advance(2000);
  const spec = { gcp: { project: "sandbox", zones, instanceTemplate: "workers" } };
  const group = { metadata: { name, uid: name }, spec, status: { machines, ledger } };
  return (await reader.read(group, new AbortController().signal)).machines;
}

async function runningVm(name) {
  gcp.settings.listLagSeconds = 0;
  await user.insert({ name: newVmName(name), labels: new Ownership(cluster, name, () => []).labels });
  return waitFor(async () => (await read(name)).find(({ state }) => state === "running"));
}

test("a listing that lags does not bring a deleted VM back", async () => {
  const vm = await runningVm("deleted");
  // A later change makes the simulation forget how this VM came to be, so the lag begins here.
  await user.insert({ name: "later" });
  gcp.settings.listLagSeconds = 3600;
  await user.delete(vm.id);
  await waitFor(async () => !(await user.get(vm.id)));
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
  expect(gcp.calls.filter(({ action }) => action.includes(".instances."))).toMatchObject([
    { action: "compute.instances.list" },
  ]);
});

test("a launch that its zone has accepted counts while that zone does not answer", async () => {
  const zone = "us-central1-c";
  const launch = (name, operation) => ({ name, zone, requestId: name, at: clock.now(), operation });
  const launches = [launch("accepted", "operation-1"), launch("unanswered")];
  gcp.settings.unreachableZones = [zone];
  expect(await read("launching", [], [ZONE, zone], { gcp: { launches } })).toMatchObject([
    { id: "accepted", state: "starting", unread: true },
  ]);
});

test("a zone that hangs after it has failed holds up no reading", async () => {
  const vm = await runningVm("patient");
  const zones = [ZONE, "us-central1-b"];
  gcp.settings.unreachableZones = [zones[1]];
  expect(await read("patient", [vm], zones)).toEqual([vm]);
  gcp.settings.beforeCall = ({ params }) =>
    params.path.includes(zones[1]) ? new Promise(() => {}) : undefined;
  gcp.settings.unreachableZones = [];
  const group = {
    metadata: { name: "patient", uid: "patient" },
    spec: { gcp: { project: "sandbox", zones, instanceTemplate: "workers" } },
  };
  await clock.advance(2000);
  const reads = new AbortController();
  expect(await reader.read(group, reads.signal)).toMatchObject({ unreadZones: [zones[1]], zones: [ZONE] });
  reads.abort();
});
