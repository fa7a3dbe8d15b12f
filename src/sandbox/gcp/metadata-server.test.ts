import { GoogleAuth } from "google-auth-library";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { startGcp } from "./cloud.ts";
import { MetadataServer } from "./metadata-server.ts";

let server;
beforeEach(async () => {
  server = await MetadataServer.start({ name: "web", attributes: { "startup-script": "true" } });
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await server.close();
});

async function get(path, init = {}) {
  const response = await fetch(`${server.url}/computeMetadata/v1/${path}`, {
    headers: { "Metadata-Flavor": "Google" },
    ...init,
  });
  return { status: response.status, body: await response.text(), ...Object.fromEntries(response.headers) };
}

const untilWaiting = (count) =>
  vi.waitUntil(() => server.waiting === count, { timeout: 30_000, interval: 5 });

test.each([
  ["instance/name", "web"],
  ["instance/zone", "projects/123456789012/zones/us-central1-a"],
  ["instance/machine-type", "projects/123456789012/machineTypes/e2-standard-2"],
  ["instance/preempted", "FALSE"],
  ["instance/scheduling/", "automatic-restart\non-host-maintenance\npreemptible\n"],
  ["instance/attributes?recursive=true", '{"startup-script":"true"}'],
  ["instance/id?alt=json", "9007199254740993123"],
  ["project/project-id", "sandbox"],
])("%s reads %j", async (path, body) => {
  expect(await get(path)).toMatchObject({
    status: 200,
    body,
    "metadata-flavor": "Google",
    etag: expect.stringMatching(/^[0-9a-f]{16}$/),
  });
});

test("a recursive read has camel-case keys, and no token", async () => {
  const { body } = await get("instance/?recursive=true");
  expect(JSON.parse(body)).toMatchObject({ maintenanceEvent: "NONE", scheduling: { preemptible: "FALSE" } });
  expect(body).not.toContain("access_token");
});

test.each([
  [403, "instance/name", { headers: {} }],
  [403, "instance/name", { headers: { "Metadata-Flavor": "Google", "X-Forwarded-For": "10.0.0.1" } }],
  [404, "instance/attributes/missing", {}],
  [405, "instance/name", { method: "PUT" }],
  [400, "instance/name?wait_for_change=true&timeout_sec=0.5", {}],
  [400, "instance/name?colour=red", {}],
])("answers %i to %s with %j", async (status, path, init) => {
  expect((await get(path, init)).status).toBe(status);
});

test("a poll waits through other changes, for its own", async () => {
  const { etag } = await get("instance/preempted");
  const poll = get(`instance/preempted?wait_for_change=true&last_etag=${etag}`);
  await untilWaiting(1);
  server.update({ name: "other" });
  expect(server.waiting).toBe(1);
  server.update({ preempted: true });
  expect((await poll).body).toBe("TRUE");
});

test("a different ETag answers at once; with none, a value that is already TRUE waits for the time-out", async () => {
  server.update({ preempted: true });
  expect((await get("instance/preempted?wait_for_change=true&last_etag=0")).body).toBe("TRUE");
  const started = performance.now();
  const answer = await get("instance/preempted?wait_for_change=true&timeout_sec=1");
  expect(answer).toMatchObject({ status: 200, body: "TRUE" });
  expect(performance.now() - started).toBeGreaterThan(900);
});

test("faults strike new and waiting requests, until they are ended", async () => {
  const poll = get("instance/preempted?wait_for_change=true");
  await untilWaiting(1);
  server.setFault("unavailable");
  expect([(await poll).status, (await get("instance/name")).status]).toEqual([503, 503]);
  server.setFault("hang");
  await expect(get("instance/name", { signal: AbortSignal.timeout(100) })).rejects.toThrow(/timeout/);
  server.setFault();
  expect((await get("instance/name")).status).toBe(200);
});

test("google-auth-library finds each caller's token through the cloud's variables", async () => {
  const host = { powerOn() {}, powerOff() {} };
  const cloud = await startGcp({ host, bootSeconds: 0, resumeSeconds: 0 });
  onTestFinished(() => cloud.close());
  // With no home folder, the library cannot find gcloud's credentials file.
  vi.stubEnv("HOME", "");
  vi.stubEnv("METADATA_SERVER_DETECTION", undefined);
  for (const env of [cloud.env, cloud.envFor("controller")]) {
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const auth = new GoogleAuth({ scopes: "https://www.googleapis.com/auth/compute" });
    const project = await auth.getProjectId();
    await auth.request({
      url: `${env.NODETIDE_GCP_ENDPOINT}/compute/v1/projects/${project}/aggregated/instances`,
    });
  }
  expect(cloud.calls.map(({ caller }) => caller)).toEqual(["user", "controller"]);
});
