import { randomUUID } from "node:crypto";
import compute from "@google-cloud/compute";
import { OAuth2Client } from "google-auth-library";
import { afterEach, describe, expect, test, vi } from "vitest";
import { TestClock } from "../../../test/support/clock.ts";
import { startGcp } from "./cloud.ts";
import { REAL_GCP_DELAYS } from "./settings.ts";

const project = "sandbox";
const zone = "us-central1-a";
const SPOT = {
  provisioningModel: "SPOT",
  preemptible: true,
  automaticRestart: false,
  onHostMaintenance: "TERMINATE",
};
const BARE = {
  disks: [{ boot: true, autoDelete: true, initializeParams: { sourceImage: "global/images/node" } }],
  networkInterfaces: [{}],
};
const QUICK = {
  ...Object.fromEntries(Object.keys(REAL_GCP_DELAYS).map((delay) => [delay, 0.005])),
  operationWaitSeconds: 30,
};

const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 5 });
const clouds = [];
afterEach(() => Promise.all(clouds.splice(0).map((cloud) => cloud.close())));

async function setUp(settings = {}, options = {}) {
  const on = [];
  const off = [];
  const host = { powerOn: (machine) => on.push(machine), powerOff: (id, how) => off.push({ id, ...how }) };
  const cloud = await startGcp({
    host,
    bootSeconds: 0.005,
    resumeSeconds: 0.005,
    seed: 1,
    ...options,
    settings: { ...QUICK, ...settings },
  });
  clouds.push(cloud);

  const endpoint = new URL(cloud.env.NODETIDE_GCP_ENDPOINT);
  const authClient = new OAuth2Client();
  authClient.setCredentials({ access_token: "tester" });
  const client = (name) =>
    new compute[name]({
      apiEndpoint: endpoint.hostname,
      port: Number(endpoint.port),
      protocol: "http",
      projectId: project,
      authClient,
    });
  const instances = client("InstancesClient");
  const operations = client("ZoneOperationsClient");
  const done = async (call) => {
    const [{ latestResponse }] = await call;
    const where = latestResponse.zone.split("/").at(-1);
    return (await operations.wait({ project, zone: where, operation: latestResponse.name }))[0];
  };
  const begin = (instanceResource, rest = {}) =>
    instances.insert({
      project,
      zone,
      sourceInstanceTemplate: "global/instanceTemplates/workers",
      instanceResource,
      ...rest,
    });
  const insert = (resource, rest) => done(begin(resource, rest));
  const get = async (instance) => (await instances.get({ project, zone, instance }))[0];
  const boot = async (resource) => {
    await insert(resource);
    return until(() => on.find(({ nodeName }) => nodeName === resource.name));
  };
  const act = (verb, instance, rest) => done(instances[verb]({ project, zone, instance, ...rest }));
  const stateOf = (name) => cloud.instances().find((vm) => vm.name === name)?.status ?? "gone";

  // For what Google's client would hide or cannot send.
  const raw = async (method, path, body) => {
    const response = await fetch(`${endpoint.origin}/compute/v1/projects/sandbox/${path}`, {
      method,
      body: JSON.stringify(body),
    });
    const json = await response.json();
    return { status: response.status, json, ...json.error?.errors[0] };
  };
  const rawInsert = (body) =>
    raw("POST", `zones/${zone}/instances?sourceInstanceTemplate=global/instanceTemplates/workers`, body);
  return {
    cloud,
    on,
    off,
    client,
    instances,
    operations,
    done,
    begin,
    insert,
    get,
    boot,
    act,
    stateOf,
    raw,
    rawInsert,
  };
}

async function metadata(machine, path) {
  const url = `${machine.metadataUrl}/computeMetadata/v1/instance/${path}`;
  return (await fetch(url, { headers: { "Metadata-Flavor": "Google" } })).text();
}

const items = (entries) => ({ items: Object.entries(entries).map(([key, value]) => ({ key, value })) });

describe("creating a VM", () => {
  test("a VM from the template runs, and the host learns how it joins", async () => {
    const { boot, get } = await setUp();
    const script =
      'kubeadm join --token abcdef.0123456789abcdef\nkubelet --node-labels="team=a,zone=$ZONE" ' +
      "--register-with-taints=gpu=yes:NoSchedule,spot:NoExecute";
    const machine = await boot({ name: "web", metadata: items({ "startup-script": script }) });
    const vm = await get("web");
    expect(vm).toMatchObject({ status: "RUNNING", scheduling: { onHostMaintenance: "MIGRATE" } });
    expect(Number.isSafeInteger(Number(vm.id))).toBe(false);
    expect(machine).toMatchObject({
      id: vm.id,
      providerId: "gce://sandbox/us-central1-a/web",
      cpus: 2,
      memoryMiB: 8192,
      joinToken: "abcdef.0123456789abcdef",
      neverJoins: false,
    });
    expect(machine.labels).toEqual({ team: "a" });
    expect(machine.taints).toEqual([
      { key: "gpu", value: "yes", effect: "NoSchedule" },
      { key: "spot", effect: "NoExecute" },
    ]);
    expect(await metadata(machine, "id")).toBe(vm.id);
  });

  test.each([
    [{ "nodetide-join-token": "a.b", "startup-script": "join --token c.d" }, { joinToken: "a.b" }],
    [{ "user-data": "runcmd:\n- kubeadm join --token=e.f" }, { joinToken: "e.f" }],
    [{ "startup-script": 'join --token "$T" --discovery-token-ca-cert-hash x' }, { joinToken: undefined }],
    [{ "startup-script": "# sandbox-never-joins" }, { neverJoins: true }],
  ])("metadata %j gives %j", async (entries, expected) => {
    const { boot } = await setUp();
    expect(await boot({ name: "web", metadata: items(entries) })).toMatchObject(expected);
  });

  test("overrides merge objects, and replace arrays and labels whole", async () => {
    const { client, insert, get } = await setUp();
    const templates = client("RegionInstanceTemplatesClient");
    const where = { project, region: "us-central1" };
    const properties = { ...BARE, machineType: "n2-standard-4", scheduling: SPOT };
    await templates.insert({
      ...where,
      instanceTemplateResource: {
        name: "spot",
        properties: { ...properties, labels: { a: "1" }, metadata: items({ a: "1" }) },
      },
    });
    const [[{ selfLink }]] = await templates.list(where);
    await insert(
      {
        name: "web",
        labels: { b: "2" },
        metadata: items({ b: "2" }),
        scheduling: { instanceTerminationAction: "DELETE" },
      },
      { sourceInstanceTemplate: selfLink },
    );
    const vm = await get("web");
    expect(vm.labels).toEqual({ b: "2" });
    expect(vm.metadata.items.map(({ key }) => key)).toEqual(["b"]);
    expect(vm.scheduling).toMatchObject({ ...SPOT, instanceTerminationAction: "DELETE" });

    await templates.delete({ ...where, instanceTemplate: "spot" });
    await expect(templates.get({ ...where, instanceTemplate: "spot" })).rejects.toThrow(/was not found/);
  });

  test("SPOT alone is enough without a template, and reads back in full", async () => {
    const { insert, get, client } = await setUp();
    const machineType = `zones/${zone}/machineTypes/t2a-standard-4`;
    const resource = { name: "web", ...BARE, machineType, scheduling: { provisioningModel: "SPOT" } };
    await insert(resource, { sourceInstanceTemplate: undefined });
    expect((await get("web")).scheduling).toMatchObject({ ...SPOT, instanceTerminationAction: "STOP" });
    const [type] = await client("MachineTypesClient").get({ project, zone, machineType: "t2a-standard-4" });
    expect(type).toMatchObject({ guestCpus: 4, memoryMb: 16384, architecture: "ARM64" });
  });

  test.each([
    [{ scheduling: { provisioningModel: "SPOT" } }, "scheduling.preemptible"],
    [{ scheduling: { ...SPOT, automaticRestart: true } }, "scheduling.preemptible"],
    [{ scheduling: { ...SPOT, onHostMaintenance: "MIGRATE" } }, "scheduling.preemptible"],
    [{ scheduling: { ...SPOT, provisioningModel: "STANDARD" } }, "scheduling.preemptible"],
    [{ scheduling: { instanceTerminationAction: "DELETE" } }, "scheduling.instanceTerminationAction"],
    [{ scheduling: { maxRunDuration: { seconds: "60" } } }, "scheduling.instanceTerminationAction"],
    [{ scheduling: { ...SPOT, maxRunDuration: { seconds: "5" } } }, "scheduling.maxRunDuration"],
    [{ scheduling: { preemptionNoticeDuration: { seconds: "120" } } }, "scheduling.preemptionNoticeDuration"],
    [{ scheduling: { onHostMaintenance: "TERMINATE" } }, "scheduling.onHostMaintenance"],
    [{ name: "Web" }, "name"],
    [{ name: "w".repeat(64) }, "name"],
    [{ labels: { "nodetide.io/group": "a" } }, "labels"],
    [{ machineType: "e2-standard-2" }, "machineType"],
    [{ machineType: `zones/${zone}/machineTypes/huge` }, "machineType"],
    [{ disks: null }, "disks"],
  ])("%j is refused at once", async (overrides, field) => {
    const { rawInsert, cloud } = await setUp();
    expect(await rawInsert({ name: "web", ...overrides })).toMatchObject({
      status: 400,
      reason: "invalid",
      message: expect.stringContaining(`'resource.${field}'`),
    });
    expect(cloud.instances()).toEqual([]);
  });

  test("what is not modelled is refused, and never as absence", async () => {
    const { raw, rawInsert } = await setUp();
    const refused = { status: 400, reason: "notModelled" };
    expect(await rawInsert({ name: "web", hostname: "a.b" })).toMatchObject(refused);
    expect(await raw("GET", "global/firewalls/x")).toMatchObject(refused);
    expect(await raw("GET", `zones/${zone}/instances?colour=red`)).toMatchObject(refused);
    expect(await raw("GET", `zones/${zone}/instances?filter=colour=red`)).toMatchObject(refused);
  });

  test("a repeated requestId gives the first operation; a new one finds the name taken", async () => {
    const { begin, cloud } = await setUp({ provisionSeconds: 600 }, { bootSeconds: 600 });
    const requestId = randomUUID();
    const [first] = await begin({ name: "web" }, { requestId });
    const [again] = await begin({ name: "web" }, { requestId });
    expect(again.latestResponse).toMatchObject({
      name: first.latestResponse.name,
      clientOperationId: requestId,
    });
    await expect(begin({ name: "web" }, { requestId: randomUUID() })).rejects.toThrow(/already exists/);
    await expect(begin({ name: "db" }, { requestId: "1" })).rejects.toThrow(/UUID/);
    expect(cloud.instances()).toHaveLength(1);
  });

  test("wait may return an unfinished operation", async () => {
    const { insert } = await setUp({ provisionSeconds: 600, operationWaitSeconds: 0 }, { bootSeconds: 600 });
    expect((await insert({ name: "web" })).status).toBe("RUNNING");
  });

  test("a stock-out fails the operation, in that zone and model only, and leaves nothing", async () => {
    const { insert, cloud } = await setUp({ stockOuts: [{ zone, provisioningModel: "SPOT" }] });
    expect(await insert({ name: "web", scheduling: SPOT })).toMatchObject({
      status: "DONE",
      httpErrorStatusCode: 503,
      error: { errors: [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED" }] },
    });
    expect([...cloud.instances(), ...cloud.disks()]).toEqual([]);
    await insert({ name: "standard" });
    await insert({ name: "elsewhere", scheduling: SPOT }, { zone: "us-central1-b" });
    expect(cloud.instances().map(({ status }) => status)).toEqual(["RUNNING", "RUNNING"]);
  });

  test("quota counts running VMs across the region", async () => {
    const { insert, act, stateOf } = await setUp({ quotas: { CPUS: 2 } });
    await insert({ name: "one" });
    const { error } = await insert({ name: "two" }, { zone: "us-central1-b" });
    expect(error.errors[0]).toMatchObject({
      code: "QUOTA_EXCEEDED",
      errorDetails: [{ quotaInfo: { limit: 2 } }],
    });
    await act("stop", "one");
    await insert({ name: "two" });
    expect((await act("start", "one")).error.errors[0].code).toBe("QUOTA_EXCEEDED");
    expect([stateOf("one"), stateOf("two")]).toEqual(["TERMINATED", "RUNNING"]);
  });
});

describe("changing a VM", () => {
  test("stop, start and delete reach the host, with their caller", async () => {
    const { boot, act, on, off, get, cloud } = await setUp();
    const machine = await boot({ name: "web" });
    await act("stop", "web");
    await expect(metadata(machine, "id")).rejects.toThrow();
    await act("start", "web");
    await until(() => on.length === 2);
    await act("delete", "web");
    const origin = { id: machine.id, cause: "request", caller: "tester" };
    expect(off).toEqual([
      { ...origin, state: "stopped" },
      { ...origin, state: "terminated" },
    ]);
    await expect(get("web")).rejects.toThrow(/was not found/);
    expect(cloud.disks()).toEqual([]);
  });

  test("a disk without autoDelete outlives its VM, and blocks the name", async () => {
    const { insert, act, client, done, stateOf } = await setUp();
    await insert({ name: "web", disks: [{ ...BARE.disks[0], autoDelete: undefined }] });
    const deleteDisk = () => done(client("DisksClient").delete({ project, zone, disk: "web" }));
    await expect(deleteDisk()).rejects.toThrow(/being used/);
    await act("delete", "web");
    expect((await insert({ name: "web" })).error.errors[0].code).toBe("RESOURCE_ALREADY_EXISTS");
    await deleteDisk();
    await insert({ name: "web" });
    expect(stateOf("web")).toBe("RUNNING");
  });

  test("a protected VM cannot be deleted", async () => {
    const { insert, act } = await setUp();
    await insert({ name: "web", deletionProtection: true });
    await expect(act("delete", "web")).rejects.toThrow(/protected against deletion/);
  });

  test("labels and metadata change only with the current fingerprint", async () => {
    const { boot, act, get } = await setUp();
    const machine = await boot({ name: "web", labels: { a: "1" } });
    const before = await get("web");
    const setLabels = () =>
      act("setLabels", "web", {
        instancesSetLabelsRequestResource: { labels: { b: "2" }, labelFingerprint: before.labelFingerprint },
      });
    const metadataResource = { ...items({ colour: "red" }), fingerprint: before.metadata.fingerprint };
    await setLabels();
    await act("setMetadata", "web", { metadataResource });
    expect((await get("web")).labels).toEqual({ b: "2" });
    expect(await metadata(machine, "attributes/colour")).toBe("red");
    await expect(setLabels()).rejects.toThrow(/conditionNotMet/);
    await expect(act("setMetadata", "web", { metadataResource })).rejects.toThrow(/conditionNotMet/);
  });

  test("a run limit ends in the termination action", async () => {
    const clock = new TestClock();
    const { insert, stateOf, on, off } = await setUp({}, { clock });
    const ending = (ms) => ({
      name: "web",
      scheduling: {
        terminationTime: new Date(clock.now() + ms).toISOString(),
        instanceTerminationAction: "DELETE",
      },
    });
    await expect(insert(ending(0))).rejects.toThrow("30 seconds in the future");
    await insert(ending(3_600_000));
    await until(() => on.length === 1);
    await clock.advance(3_600_000);
    await until(() => stateOf("web") === "gone");
    expect(off).toMatchObject([{ state: "terminated", cause: "cloud" }]);
  });
});

describe("interruptions", () => {
  test("a preempted VM is stopped, keeps its disk, and leaves a record", async () => {
    const { boot, act, off, stateOf, client, operations, on } = await setUp();
    const { id } = await boot({ name: "web", scheduling: SPOT });
    await act("simulateMaintenanceEvent", "web");
    await until(() => stateOf("web") === "TERMINATED");
    expect(off).toEqual([{ id, state: "stopped", cause: "cloud" }]);
    expect((await client("DisksClient").list({ project, zone }))[0]).toMatchObject([{ name: "web" }]);
    const filter = 'operationType="compute.instances.preempted"';
    expect((await operations.list({ project, zone, filter }))[0]).toMatchObject([{ targetId: id }]);

    await act("start", "web");
    expect(await metadata(await until(() => on[1]), "preempted")).toBe("FALSE");
  });

  test("with DELETE, the VM and its disk go, and a delete sent meanwhile finds nothing", async () => {
    const { boot, cloud, off, act } = await setUp();
    const { id } = await boot({ name: "web", scheduling: { ...SPOT, instanceTerminationAction: "DELETE" } });
    cloud.settings.beforeCall = ({ action }) => action.endsWith("delete") && cloud.interrupt(id, "spot");
    expect((await act("delete", "web")).error.errors[0].code).toBe("RESOURCE_NOT_FOUND");
    expect(off).toEqual([{ id, state: "terminated", cause: "cloud" }]);
    expect([...cloud.instances(), ...cloud.disks()]).toEqual([]);
  });

  test.each([
    ["STOPPING", "30s", {}],
    ["RUNNING", "2m30s", { preemptionNoticeDuration: { seconds: "120" } }],
  ])("at the notice the VM is %s, with %s to live", async (status, remaining, extra) => {
    const { rawInsert, on, off, cloud, stateOf } = await setUp();
    await rawInsert({ name: "web", scheduling: { ...SPOT, ...extra } });
    const machine = await until(() => on[0]);
    Object.assign(cloud.settings, REAL_GCP_DELAYS);
    const notice = metadata(machine, "preempted?wait_for_change=true");
    await until(() => cloud.metadataOf(machine.id).waiting);
    expect(cloud.interrupt(machine.id, "preempt")).toBe(
      `web was preempted, and will be stopped in ${remaining}.`,
    );
    expect(await notice).toBe("TRUE");
    expect([stateOf("web"), off]).toEqual([status, []]);
  });

  test("preemption during the insert fails it, and a stopped VM remains", async () => {
    const { insert, cloud, on, stateOf } = await setUp();
    cloud.settings.afterCall = ({ action }) =>
      action.endsWith("create") && cloud.interrupt(cloud.instances()[0].id, "preempt");
    expect((await insert({ name: "web", scheduling: SPOT })).error.errors[0].message).toMatch(/preemption/);
    expect([stateOf("web"), on]).toEqual(["TERMINATED", []]);
  });

  test.each([
    [true, "MIGRATE_ON_HOST_MAINTENANCE"],
    [false, "NONE"],
  ])("with the key read before: %s, a live migration shows as %s", async (watched, expected) => {
    const { boot, cloud } = await setUp({ migrationNoticeSeconds: 600 });
    const machine = await boot({ name: "web" });
    if (watched) await metadata(machine, "maintenance-event");
    expect(cloud.interrupt(machine.id, "maintenance")).toMatch(/live-migrated/);
    expect(await metadata(machine, "maintenance-event")).toBe(expected);
  });

  test("a VM that cannot migrate is told the window; then it is stopped and restarted", async () => {
    const { boot, cloud, on, off } = await setUp({ terminationNoticeSeconds: 600 });
    const gpu = {
      machineType: `zones/${zone}/machineTypes/g2-standard-4`,
      scheduling: { onHostMaintenance: "TERMINATE" },
    };
    const warned = await boot({ name: "warned", ...gpu });
    cloud.interrupt(warned.id, "maintenance");
    expect(await metadata(warned, "maintenance-event")).toBe("TERMINATE_ON_HOST_MAINTENANCE");
    const upcoming = JSON.parse(await metadata(warned, "upcoming-maintenance?alt=json"));
    expect(Date.parse(upcoming.windowStartTime)).toBeGreaterThan(Date.now());

    cloud.settings.terminationNoticeSeconds = 0;
    const { id } = await boot({ name: "due", ...gpu });
    cloud.interrupt(id, "maintenance");
    expect(await until(() => on[2])).toMatchObject({ id, gpus: 1 });
    expect(off).toEqual([{ id, state: "stopped", cause: "cloud" }]);
  });

  test("an interruption that cannot happen is refused", async () => {
    const { boot, cloud, act } = await setUp();
    const { id } = await boot({ name: "web" });
    expect(() => cloud.interrupt(id, "rebalance")).toThrow(/no rebalance/);
    expect(() => cloud.interrupt("1", "preempt")).toThrow(/no VM/);
    await act("stop", "web");
    expect(() => cloud.interrupt(id, "preempt")).toThrow(/not running/);
  });
});

describe("managed instance groups", () => {
  async function setUpGroup(instanceTerminationAction) {
    const context = await setUp();
    const scheduling = { ...SPOT, instanceTerminationAction };
    const properties = { ...BARE, machineType: "e2-medium", scheduling };
    await context
      .client("InstanceTemplatesClient")
      .insert({ project, instanceTemplateResource: { name: "spot", properties } });
    const groups = context.client("InstanceGroupManagersClient");
    const resource = { name: "pool", instanceTemplate: "global/instanceTemplates/spot", targetSize: 1 };
    const operation = await context.done(
      groups.insert({ project, zone, instanceGroupManagerResource: resource }),
    );
    return { ...context, groups, operation, pool: { project, zone, instanceGroupManager: "pool" } };
  }

  test("a preempted member returns under its name, with a new id", async () => {
    const { cloud, on, groups, pool } = await setUpGroup("STOP");
    const first = await until(() => on[0]);
    cloud.interrupt(first.id, "preempt");
    const second = await until(() => on[1]);
    expect(second.nodeName).toBe(first.nodeName);
    expect(second.id).not.toBe(first.id);
    expect(await metadata(second, "attributes/created-by")).toMatch(/instanceGroupManagers\/pool$/);
    expect((await groups.listManagedInstances(pool))[0]).toMatchObject([
      { id: second.id, currentAction: "NONE" },
    ]);
  });

  test("resize adds and removes members, and a stock-out shows as the last attempt", async () => {
    const { cloud, on, groups, pool } = await setUpGroup("STOP");
    await until(() => on[0]);
    cloud.settings.stockOuts = [{}];
    await groups.resize({ ...pool, size: 2 });
    const attempt = await until(async () => (await groups.listManagedInstances(pool))[0][1].lastAttempt);
    expect(attempt.errors.errors[0].code).toBe("ZONE_RESOURCE_POOL_EXHAUSTED");
    cloud.settings.stockOuts = [];
    await until(() => on[1]);
    await groups.resize({ ...pool, size: 0 });
    await until(() => cloud.instances().length === 0);
    expect((await groups.get(pool))[0].targetSize).toBe(0);
  });

  test("the delete action is refused", async () => {
    const { operation, groups, pool } = await setUpGroup("DELETE");
    expect(operation.error.errors[0].code).toBe("UNSUPPORTED_OPERATION");
    await expect(groups.get(pool)).rejects.toThrow(/was not found/);
  });
});

describe("listings", () => {
  const names = (list = []) => list.map(({ name }) => name);

  test("pages follow one another by name, under a filter", async () => {
    const { insert, instances, cloud } = await setUp({ pageSize: 2 });
    for (const name of ["c", "a", "d", "b"]) await insert({ name, labels: { ours: String(name !== "b") } });
    await insert({ name: "far", labels: { ours: "true" } }, { zone: "us-central1-c" });
    const filter = "labels.ours = true";
    expect(names((await instances.list({ project, zone, filter }))[0])).toEqual(["a", "c", "d"]);
    expect(cloud.calls.filter(({ action }) => action === "compute.instances.list")).toHaveLength(2);

    const everywhere = [];
    for await (const [, scoped] of instances.aggregatedListAsync({ project, filter })) {
      everywhere.push(...names(scoped.instances));
    }
    expect(everywhere).toEqual(["a", "c", "d", "far"]);
  });

  test("an unreachable zone fails a listing, unless partial success is accepted", async () => {
    const { insert, cloud, raw } = await setUp();
    await insert({ name: "web" });
    cloud.settings.unreachableZones = [zone];
    expect((await raw("GET", `zones/${zone}/instances/web`)).status).toBe(503);
    expect((await raw("GET", "aggregated/instances")).status).toBe(503);
    const { json } = await raw("GET", "aggregated/instances?returnPartialSuccess=true");
    expect(json.unreachables).toEqual([`zones/${zone}`]);
    expect(json.items[`zones/${zone}`]).toEqual({
      warning: expect.objectContaining({ code: "UNREACHABLE" }),
    });

    Object.assign(cloud.settings, { unreachableZones: [], faults: [{ kind: "partialListing" }] });
    expect(
      (await raw("GET", "aggregated/instances?returnPartialSuccess=true")).json.unreachables,
    ).toHaveLength(1);
  });

  test("a stale listing lacks a new VM and keeps a deleted one, while get tells the truth", async () => {
    const { insert, act, cloud, instances, get } = await setUp();
    await insert({ name: "old" });
    const listed = async () => names((await instances.list({ project, zone }))[0]);
    cloud.settings.listLagSeconds = 600;
    await act("delete", "old");
    await insert({ name: "new" });
    expect(await listed()).toEqual(["old"]);
    expect((await get("new")).status).toBe("RUNNING");
    cloud.settings.listLagSeconds = 0;
    expect(await listed()).toEqual(["new"]);
  });
});

describe("faults and the record of calls", () => {
  test.each([
    ["rateLimit", { status: 403, reason: "rateLimitExceeded", domain: "usageLimits" }],
    ["serverError", { status: 503, reason: "backendError" }],
    ["expiredCredentials", { status: 401, reason: "authError" }],
  ])("%s refuses the call before it has an effect, as often as asked", async (kind, expected) => {
    const { rawInsert, cloud } = await setUp({ faults: [{ kind, count: 1 }] });
    expect(await rawInsert({ name: "web" })).toMatchObject(expected);
    expect(cloud.calls).toMatchObject([{ caller: "anonymous", error: expected.reason }]);
    expect((await rawInsert({ name: "web" })).status).toBe(200);
  });

  test("a fault strikes only its action and caller", async () => {
    const faults = [{ kind: "serverError", action: "compute.zoneOperations.get", caller: "anonymous" }];
    const { insert, raw } = await setUp({ faults });
    const { name } = await insert({ name: "web" });
    expect((await raw("GET", `zones/${zone}/operations/${name}`)).status).toBe(503);
    expect((await raw("GET", `zones/${zone}/instances/web`)).status).toBe(200);
  });

  test("a lost reply leaves the VM; a failed operation does not", async () => {
    const { rawInsert, insert, cloud } = await setUp({ faults: [{ kind: "lostReply", count: 1 }] });
    await expect(rawInsert({ name: "web" })).rejects.toThrow();
    cloud.settings.faults = [{ kind: "failedOperation" }];
    expect((await insert({ name: "db" })).error.errors[0].code).toBe("INTERNAL_ERROR");
    expect(cloud.instances()).toMatchObject([{ name: "web" }]);
  });

  test("the seed decides which calls fail", async () => {
    const outcomes = async (seed) => {
      const { raw } = await setUp({ faults: [{ kind: "serverError", probability: 0.5 }] }, { seed });
      const statuses = [];
      while (statuses.length < 12) statuses.push((await raw("GET", "aggregated/instances")).status);
      return statuses;
    };
    expect(await outcomes(7)).toEqual(await outcomes(7));
    expect(await outcomes(7)).not.toEqual(await outcomes(8));
  });

  test("an insert is recorded under each permission that it needs, and is refused without any one", async () => {
    const { rawInsert, cloud } = await setUp();
    await rawInsert({ name: "web", labels: { a: "1" } });
    const needed = cloud.calls.map(({ action }) => action);
    expect(needed).toEqual(
      expect.arrayContaining(["compute.instances.setLabels", "iam.serviceAccounts.actAs"]),
    );
    expect(needed).not.toContain("compute.instances.setMetadata");
    for (const missing of needed) {
      cloud.settings.permissions = { anonymous: needed.filter((action) => action !== missing) };
      const { status, message } = await rawInsert({ name: "db", labels: { a: "1" } });
      expect([status, message]).toEqual([403, expect.stringContaining(missing)]);
    }
    cloud.settings.permissions = { anonymous: needed };
    expect((await rawInsert({ name: "db", labels: { a: "1" } })).status).toBe(200);
  });

  test("the hooks are awaited on either side of the effect", async () => {
    const { rawInsert, cloud } = await setUp();
    const seen = [];
    const look = async () => {
      await new Promise(setImmediate);
      seen.push(cloud.instances().length);
    };
    Object.assign(cloud.settings, { beforeCall: look, afterCall: look });
    await rawInsert({ name: "web" });
    expect(seen).toEqual([0, 1]);
  });
});
