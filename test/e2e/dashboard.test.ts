import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";
import { afterAll, describe, expect, test } from "vitest";
import { freePort } from "../../src/sandbox/ports.ts";
import { startRelay } from "../support/relay.ts";
import { budget, deployment, nodeGroup, retry, useSandbox, waitFor } from "../support/sandbox.ts";
import { outsideTool } from "../support/tools.ts";

const HOSTILE = `<img src=x onerror="document.title='run'"></script>`;

const sandbox = await useSandbox();
const { dashboard } = sandbox.controller;
const [spot] = await sandbox.addGroup("spot", { spot: true });

function call(url: string, { body = undefined, ...options } = {}) {
  return new Promise<{ status: number; body: string }>((resolve, reject) => {
    request(url, options, async (response) =>
      resolve({ status: response.statusCode, body: await text(response) }),
    )
      .on("error", reject)
      .end(body);
  });
}

await retry(() => call(dashboard));

async function anotherController(args: string[], options = {}) {
  const address = `127.0.0.1:${await freePort()}`;
  const service = await sandbox.startNodetide(
    ["controller", "--dry-run", "--dashboard-address", address, ...args],
    options,
  );
  await retry(() => call(`http://${address}`));
  return { service, url: `http://${address}` };
}

let browser;
afterAll(() => browser?.close());

async function open(context, url = dashboard) {
  const executablePath = await outsideTool("chromium", context);
  browser ??= await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const page = await browser.newPage();
  const surprises = [];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => surprises.push(error.message));
  page.on("request", (sent) => sent.url().startsWith(url) || surprises.push(sent.url()));
  context.onTestFinished(async () => {
    await page.close();
    expect(surprises).toEqual([]);
  });
  await page.goto(url);
  return { page, region: (name: string) => page.getByRole("region", { name, exact: true }) };
}

describe("the server", () => {
  const post = (headers: object) =>
    call(`${dashboard}/api/sandbox/load/remove`, {
      method: "POST",
      body: "{}",
      headers: { "content-type": "application/json", ...headers },
    });

  test("answers only to its own host names", async () => {
    expect((await call(dashboard, { headers: { host: "localhost:9999" } })).status).toBe(200);
    expect((await call(`${dashboard}/api/view`, { headers: { host: "other.example" } })).status).toBe(403);
  });

  test("takes a button's request only from its own page", async () => {
    expect((await post({ origin: "http://other.example" })).status).toBe(403);
    expect((await post({ "sec-fetch-site": "same-site" })).status).toBe(403);
    expect((await post({ "content-type": "text/plain" })).status).toBe(415);
    expect(await sandbox.kubectl("get", "deployments")).not.toContain("load");
    expect((await post({ origin: dashboard })).status).toBe(200);
    expect((await call(`${dashboard}/api/view`)).body).not.toContain(new URL(sandbox.controlUrl).pathname);
  });

  test("an address that was asked for must be free", async () => {
    const { code, stderr } = await sandbox.nodetide([
      "controller",
      "--dashboard-address",
      new URL(dashboard).host,
    ]);
    expect([code, stderr]).toEqual([2, expect.stringContaining("Change --dashboard-address")]);
  });

  test("the default port, when taken, does not stop the controller", async ({ onTestFinished }) => {
    const holder = createServer().listen(8090, "127.0.0.1");
    onTestFinished(() => void holder.close());
    // A controller of another test file may hold it already, which serves as well.
    await once(holder, "listening").catch(() => {});
    const service = await sandbox.startNodetide(["controller", "--dry-run"]);
    await waitFor(() => service.logs().includes("Starting the controller"));
    if (holder.listening) expect(service.logs()).toContain("Running without the dashboard");
    await service.kill();
  });

  test("outside the sandbox it is read-only, reads no pods until asked, and says what it may not read", async () => {
    await sandbox.kubectl("create", "serviceaccount", "narrow");
    await sandbox.kubectl(
      "create",
      "clusterrole",
      "narrow",
      "--verb=list,watch",
      "--resource=nodes,nodegroups",
    );
    await sandbox.kubectl(
      "create",
      "clusterrolebinding",
      "narrow",
      "--clusterrole=narrow",
      "--serviceaccount=default:narrow",
    );
    const token = await sandbox.serviceAccountToken("default", "narrow");
    const port = await freePort();
    const { service, url } = await anotherController(
      ["--enable-prometheus-server", `--prometheus-server-port=${port}`],
      { token },
    );
    await retry(async () =>
      expect((await call(`http://127.0.0.1:${port}/metrics`)).body).toContain(
        'nodetide_machines{group="",phase="Ready"} 1',
      ),
    );
    expect((await call(`${url}/api/sandbox/load/add`, { method: "POST" })).status).toBe(405);
    expect(service.logs()).not.toContain("Watching pods");

    await retry(async () => {
      const { sandbox: buttons, report } = JSON.parse((await call(`${url}/api/view`)).body);
      expect(buttons).toBe(false);
      expect(report.gaps).toMatchObject([
        { state: "forbidden", message: expect.stringContaining("May not list pods") },
      ]);
      expect(report.ungrouped).toMatchObject([{ node: spot.name, phase: "Ready" }]);
      expect(report.ungrouped[0]).not.toHaveProperty("pods");
    });
    expect(service.logs()).toContain("Watching pods");
    await service.kill();
  });
});

describe("the page", () => {
  test("shows hostile names, tags and messages as text, at phone width too", async (context) => {
    await sandbox.apply(
      nodeGroup("odd", { aws: { autoScalingGroup: HOSTILE, additionalTags: { note: HOSTILE } } }),
      {
        apiVersion: "v1",
        kind: "Event",
        metadata: { name: "odd", namespace: "default" },
        involvedObject: { kind: "Node", name: HOSTILE },
        source: { component: "nodetide-agent" },
        lastTimestamp: new Date().toISOString(),
        message: HOSTILE + "x".repeat(500),
      },
    );
    const { page, region } = await open(context);
    for (const name of ["Problems", "odd", "Timeline"])
      await region(name).getByText("<img src=x").first().waitFor();
    expect(await page.locator("main img, main script").count()).toBe(0);
    await page.setViewportSize({ width: 360, height: 700 });
    // A machine may still be gliding in from its place in the wide layout.
    await retry(async () =>
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360),
    );
    await sandbox.kubectl("delete", "nodegroup", "odd", "--wait=false");
  });

  test("by keyboard alone, a machine is found, explained and interrupted, and its drain counts down", async (context) => {
    await sandbox.apply(deployment("web"), budget("web", { minAvailable: 1 }));
    await sandbox.readyPods("web", 1);
    const { page, region } = await open(context);
    const machine = page.getByRole("button", { name: `${spot.name}, Ready, 1 pod` });
    await machine.waitFor();
    await waitFor(async () => {
      await page.keyboard.press("/");
      return page.getByRole("searchbox").evaluate((field) => field === document.activeElement);
    });
    await page.keyboard.type("no-such-zone");
    await page.getByText("No machine matches").waitFor();
    await page.getByRole("searchbox").fill(spot.id);
    await waitFor(async () => {
      await page.keyboard.press("Tab");
      return machine.evaluate((button) => button === document.activeElement);
    });
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").getByText("It stays: it is in no NodeGroup").waitFor();
    await page.getByRole("button", { name: "Spot notice" }).press("Enter");
    await page.getByRole("dialog").getByText("It is going").waitFor();
    await page.keyboard.press("Escape");

    await region("Drains").getByText("blocked by budget default/web").waitFor();
    const countdown = region("Drains").getByText(/^\d+\w+ left$/);
    const first = await countdown.textContent();
    await waitFor(async () => (await countdown.textContent()) !== first);
  });

  test("Add load makes pending pods, which are shown with their reason", async (context) => {
    const { page, region } = await open(context);
    await page.getByRole("button", { name: "Add load" }).click();
    await page.getByText("now asks for 4 pods").waitFor();
    await region("Pending pods").getByText("default/load").waitFor();
    await region("Pending pods").getByText("No node has room").first().waitFor();
  });

  test("says that it is stale when Kubernetes is out of reach, and when the controller is", async (context) => {
    const relay = await startRelay(sandbox.controlPlane.port);
    const { service, url } = await anotherController([], {
      env: { KUBERNETES_SERVICE_PORT: String(relay.port) },
    });
    const { page } = await open(context, url);
    await page.getByRole("toolbar").first().waitFor();
    expect(await page.getByRole("button", { name: "Add load" }).count()).toBe(0);
    relay.close();
    await page.getByRole("alert").getByText("cannot reach Kubernetes").waitFor();
    await service.kill();
    await page.getByRole("alert").getByText("the controller does not answer").waitFor();
    expect(await page.getByRole("toolbar").count()).toBeGreaterThan(0);
  });
});
