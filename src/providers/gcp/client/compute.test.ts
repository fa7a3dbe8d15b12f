import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../../runtime/log.ts";
import { startGcp } from "../../../sandbox/gcp/cloud.ts";
import { directAccess, NotLeaderError } from "../../access.ts";
import { Compute } from "./compute.ts";
import { errorOfOperation } from "./errors.ts";
import { lifecycleOf } from "./resources.ts";

const gcp = await startGcp({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
afterAll(() => gcp.close());
const env = gcp.envFor("controller");
beforeEach(() => {
  Object.assign(process.env, env);
  Object.assign(gcp.settings, { faults: [], permissions: {}, stockOuts: [], quotas: {}, pageSize: 2 });
  gcp.calls.length = 0;
});

const place = { project: "sandbox", zone: "us-central1-a" };
const client = (access = {}, endpoint = env.NODETIDE_GCP_ENDPOINT) =>
  new Compute({ ...directAccess(silentLog), ...access }, endpoint);
const compute = client();
const insert = (name, labels = {}, through = compute) =>
  through.insertVm({ ...place, template: "workers", requestId: randomUUID(), overrides: { name, labels } });
const outcome = ({ name }) =>
  vi.waitUntil(
    async () => compute.getOperation(place, name).then((one) => one.status === "DONE" && one),
    30_000,
  );

async function serverThatSays(status, body) {
  const server = createServer((_, response) => response.writeHead(status).end(body));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return client({}, `http://127.0.0.1:${server.address().port}`);
}

test("a listing follows every page, with the token of the default credentials", async () => {
  await Promise.all(["a", "b", "c", "d", "e"].map((name) => insert(`paged-${name}`, { set: "paged" })));
  await insert("other");
  expect(await compute.listVms(place, "labels.set = paged")).toHaveLength(5);
  expect(await compute.findVms("sandbox", "labels.set = none")).toEqual([]);
  expect(await compute.findVms("sandbox", "labels.set = paged")).toHaveLength(5);
  expect(new Set(gcp.calls.map(({ caller }) => caller))).toEqual(new Set(["controller"]));
});

test("a listing whose later page fails is no listing", async () => {
  await Promise.all(["a", "b", "c"].map((name) => insert(`cut-${name}`)));
  gcp.settings.afterCall = () => void gcp.settings.faults.push({ kind: "serverError" });
  onTestFinished(() => void delete gcp.settings.afterCall);
  await expect(compute.listVms(place, "")).rejects.toMatchObject({ reason: "Unavailable" });
});

test("only Compute Engine's word on that very VM means absence", async () => {
  const ref = { ...place, name: "nobody" };
  expect(await compute.getVm(ref)).toBeUndefined();
  expect(await compute.deleteVm(ref, randomUUID())).toBeUndefined();
  await expect(compute.getVm({ ...ref, project: "mistyped" })).rejects.toThrow("projects/mistyped");
  await expect((await serverThatSays(404, "instances/nobody")).getVm(ref)).rejects.toThrow("HTTP 404");
  await expect((await serverThatSays(200, "{}")).listVms(place, "")).rejects.toThrow("incomplete");
});

test.each(["serverError", "expiredCredentials", "lostReply"])(
  "after %s a read is repeated, and a write is not",
  async (kind) => {
    gcp.settings.faults = [{ kind, count: 1 }];
    expect((await compute.getTemplate("sandbox", "workers")).properties.machineType).toBe("e2-standard-2");
    gcp.settings.faults = [{ kind, count: 1 }];
    await expect(insert(`once-${kind.toLowerCase()}`)).rejects.toThrow("compute.instances.create failed");
    expect(gcp.calls.filter(({ action }) => action === "compute.instances.create")).toHaveLength(1);
  },
);

test("a throttled kind of call is not sent again until the next minute", async () => {
  let now = 15_000;
  const limited = client({ clock: { now: () => now } });
  gcp.settings.faults = [{ kind: "rateLimit", count: 1 }];
  await expect(limited.listVms(place, "labels.set = none")).rejects.toMatchObject({ reason: "Throttled" });
  now = 59_000;
  await expect(limited.listVms(place, "labels.set = none")).rejects.toMatchObject({ reason: "Throttled" });
  expect(gcp.calls).toHaveLength(1);
  expect(await limited.getVm({ ...place, name: "nobody" })).toBeUndefined();
  now = 61_000;
  expect(await limited.listVms(place, "labels.set = none")).toEqual([]);
});

test("a refusal names the permission that is missing, and is observed", async () => {
  gcp.settings.permissions = { controller: ["compute.instances.create"] };
  const seen = [];
  await expect(insert("denied", {}, client({ observe: (call) => seen.push(call) }))).rejects.toThrow(
    "Grant compute.instanceTemplates.useReadOnly",
  );
  expect(seen).toMatchObject([
    { cloud: "gcp", action: "compute.instances.create", error: "PermissionDenied" },
  ]);
});

test("a failed operation tells a stock-out from a quota", async () => {
  gcp.settings.stockOuts = [{}];
  expect(errorOfOperation(await outcome(await insert("no-stock")))?.reason).toBe("OutOfStock");
  gcp.settings.stockOuts = [{ code: "INSUFFICIENT_CAPACITY" }];
  expect(errorOfOperation(await outcome(await insert("no-capacity")))?.reason).toBe("OutOfStock");
  gcp.settings.quotas = { CPUS: 0 };
  expect(errorOfOperation(await outcome(await insert("no-quota")))?.reason).toBe("QuotaExceeded");
});

test("neither a follower nor a dry run sends a write", async () => {
  const guard = () => {
    throw new NotLeaderError();
  };
  await expect(insert("unled", {}, client({ guard }))).rejects.toBeInstanceOf(NotLeaderError);
  expect(await insert("imagined", {}, client({ dryRun: true }))).toBeUndefined();
  expect(gcp.calls).toEqual([]);
});

test("credentials that are missing at first are found later", async () => {
  const late = client();
  process.env.GCE_METADATA_HOST = "127.0.0.1:1";
  await expect(late.listVms(place, "")).rejects.toThrow("set GOOGLE_APPLICATION_CREDENTIALS");
  Object.assign(process.env, env);
  expect(await late.listVms(place, "labels.set = none")).toEqual([]);
});

test.each([
  [{ provisioningModel: "SPOT", preemptible: true }, "spot"],
  [{ provisioningModel: "STANDARD", preemptible: true }, "preemptible"],
  [{ provisioningModel: "FLEX_START" }, "flex-start"],
  [undefined, "on-demand"],
])("the lifecycle of %j is %s", (scheduling, word) => expect(lifecycleOf({ scheduling })).toBe(word));
