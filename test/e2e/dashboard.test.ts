import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ANNOTATIONS } from "../../src/api/marks.ts";
import { ClusterCache } from "../../src/cluster/cluster-cache.ts";
import { Feed } from "../../src/dashboard/feed.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { EventRecorder } from "../../src/kube/events.ts";
import { EVENTS, LEASES, NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { silentLog as log } from "../../src/runtime/log.ts";
import { childController } from "../../src/runtime/signals.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import { startRelay } from "../support/relay.ts";
import {
  budget,
  deployment,
  nodeGroup,
  pod,
  retry,
  useSandbox,
  waitFor,
  withEnv,
} from "../support/sandbox.ts";
import { outsideTool } from "../support/tools.ts";

const HOSTILE = `<img src=x onerror="document.title='run'"></script>`;

const ELECTED = { NODETIDE_LEADER_ELECT: "true" };

const sandbox = await useSandbox({ controller: withEnv(ELECTED) });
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
afterAll(async () => (await browser)?.close());

/** `amend` changes each report on its way to the page, to draw what would take long to bring about. */
async function open(context, url = dashboard, amend = undefined) {
  const executablePath = await outsideTool("chromium", context);
  browser ??= chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const page = await (await browser).newPage();
  const surprises = [];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => surprises.push(error.message));
  page.on("request", (sent) => sent.url().startsWith(new URL(url).origin) || surprises.push(sent.url()));
  context.onTestFinished(async () => {
    await page.close();
    expect(surprises).toEqual([]);
  });
  if (amend) {
    await page.route("**/api/view", (route) =>
      route
        .fetch()
        .then(async (response) => {
          const view = await response.json();
          amend(view);
          await route.fulfill({ json: view });
        })
        .catch((error) => page.isClosed() || surprises.push(error.message)),
    );
    context.onTestFinished(() => page.unrouteAll({ behavior: "wait" }));
  }
  await page.goto(url);
  return {
    page,
    region: (name: string) => page.getByRole("region", { name, exact: true }),
    panel: page.getByRole("dialog"),
    filter: page.getByRole("searchbox"),
    tile: (id: string) => page.locator(`button[data-id="${id}"]`),
  };
}

const untilFocused = (locator) => locator.and(locator.page().locator(":focus")).waitFor();

/** As `kubectl port-forward` does, from a local port of its own. */
async function portForward(url: string, { onTestFinished }) {
  const relay = await startRelay(Number(new URL(url).port));
  onTestFinished(relay.close);
  return `http://localhost:${relay.port}`;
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

  test("has the timeline of what came and went while nobody looked", async ({ onTestFinished }) => {
    const life = childController(sandbox.signal);
    onTestFinished(() => life.abort());
    const { signal } = life;
    const watched = [];
    class Observed extends KubeClient {
      watch(kind, ...rest) {
        watched.push(kind);
        return super.watch(kind, ...rest);
      }
    }
    const kube = new Observed(sandbox.controlPlane.connection());
    const events = new EventRecorder(kube, "nodetide-agent", log);
    events.emit({ kind: NODES, object: { name: "brief" }, reason: "Expiring", message: "For an hour." });
    await events.flush();
    const cache = new ClusterCache(kube, log, signal);
    const feed = new Feed({ clusterName: "", dryRun: false, cache, kube, log, signal }, false);
    await cache.ready();
    await waitFor(() => watched.filter((kind) => kind === EVENTS).length >= 2);

    const at = new Date().toISOString();
    const notice = { reason: "Rebalance", eventId: "e", action: "drain", since: at };
    const record = { v: 1, notices: [{ ...notice, drained: true, drainedAt: at }] };
    const annotations = { [ANNOTATIONS.agentRecord]: JSON.stringify(record) };
    await kube.create(NODES, { metadata: { name: "brief", annotations } });
    await waitFor(() => cache.nodes.get("brief"));
    await kube.delete(NODES, "brief");
    for (const { metadata } of await kube.list(EVENTS, { fieldSelector: "reason=Expiring" }))
      await kube.delete(EVENTS, metadata);
    await waitFor(() => !cache.nodes.get("brief"));

    expect(cache.workloadsIfWatched).toBeUndefined();
    const entries = feed.frame().report.timeline.filter(({ subject }) => subject === "brief");
    expect(entries.map(({ reason }) => reason).sort()).toEqual(["Drained", "Expiring", "Rebalance"]);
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
    await untilFocused(page.getByRole("button", { name: `${spot.name}, Draining` }));

    await region("Drains").getByText("blocked by budget default/web").waitFor();
    const countdown = region("Drains").getByText(/^\d+\w+ left$/);
    const first = await countdown.textContent();
    await waitFor(async () => (await countdown.textContent()) !== first);
    await sandbox.kubectl("delete", "deployment/web", "poddisruptionbudget/web", "--wait=false");
  });

  test("through a port-forward to the leader, Add load makes pending pods, shown with their reason", async (context) => {
    const { page, region } = await open(context, await portForward(dashboard, context));
    await page.getByRole("button", { name: "Add load" }).click();
    await page.getByText("now asks for 4 pods").waitFor();
    await region("Pending pods").getByText("default/load").waitFor();
    await region("Pending pods").getByText("No node has room").first().waitFor();
    await sandbox.kubectl("delete", "deployment/load", "--wait=false");
  });
});

describe("on call", () => {
  const long = (start: string, length: number) => `${start}-`.padEnd(length, "0123456789abcdefghij");
  const [NODE, BROKEN, STUCK] = [long("node", 253), long("gpu", 63), long("stuck", 63)];
  let leaving;
  let worker;

  beforeAll(async () => {
    sandbox.setAgents(false);
    const made = await Promise.all([
      sandbox.addNode({ nodeName: NODE, labels: { "kubernetes.io/hostname": "long" } }),
      sandbox.addGroup("pool"),
      sandbox.addGroup(BROKEN),
    ]);
    [{ machine: leaving }, [worker]] = made;
    await sandbox.autoScaling.suspendProcesses({
      AutoScalingGroupName: BROKEN,
      ScalingProcesses: ["Launch"],
    });
    const warmPool = { minSize: 0, maxPreparedCapacity: 1, reuseOnScaleIn: true };
    await sandbox.apply(
      nodeGroup("pool", { aws: { autoScalingGroup: "pool", warmPool }, replicas: 1 }),
      nodeGroup(BROKEN, {
        aws: { autoScalingGroup: BROKEN, additionalTags: { note: long("", 250) } },
        replicas: 2,
      }),
      pod("occupant", { cpu: "1", nodeName: made[2][0].name }),
      pod("trainer", { cpu: "1500m", nodeSelector: { "nodetide.io/node-group": BROKEN } }),
      deployment("search", { nodeSelector: { "nodetide.io/node-group": "pool" } }),
      pod(STUCK, { nodeName: NODE }),
      budget(STUCK, { minAvailable: 1 }),
    );
    await sandbox.readyPods(STUCK, 1);
    // Under ten minutes, a countdown shows every second.
    const [since, deadline] = [0, 590_000].map((ms) => new Date(Date.now() + ms).toISOString());
    const notices = [{ reason: "Maintenance", eventId: "e", action: "drain", since, deadline }];
    await sandbox.kubectl(
      "annotate",
      "node",
      NODE,
      `${ANNOTATIONS.agentRecord}=${JSON.stringify({ v: 1, notices })}`,
    );
  });

  test("a pod that waits on a broken group gets that group's fault, as from explain", async (context) => {
    const { page, region } = await open(context);
    const pending = region("Pending pods");
    await pending.getByText("which could hold it, cannot launch machines").waitFor();
    const { groups } = JSON.parse(
      (await sandbox.nodetide(["explain", "pod", "trainer", "-o", "json"])).stdout,
    );
    expect(groups[0]).toMatchObject({ group: BROKEN, why: expect.stringMatching(/Launch/), fault: true });
    expect(await pending.locator(".fault").first().textContent()).toBe(`${BROKEN} ${groups[0].why}`);
    const total = page.locator(".totals > div", { hasText: "Groups" }).getByRole("definition");
    await retry(async () =>
      expect(await total.textContent()).toBe(String((await sandbox.kube.list(NODE_GROUPS)).length)),
    );
  });

  test("the filter finds what the page shows, and tells hidden from none", async (context) => {
    const [{ metadata: running }] = await sandbox.readyPods("search", 1);
    const { page, region, filter, tile } = await open(context);
    const blocked = region("Drains").getByText("blocked by budget").first();
    const trainer = region("Pending pods").getByText("default/trainer");
    const event = region("Timeline").getByText("Set the warm pool");
    const finds = [
      [`ready pool m5.large ${running.name}`, tile(worker.id)],
      ["Leaving Draining", tile(leaving.id)],
      ["blocked by budget", blocked],
      ["Pending trainer", trainer],
      ["not ready note=", region(BROKEN)],
      ["set the warm pool", event],
    ];
    for (const [query, found] of finds) {
      await filter.fill("no-such-thing");
      await page.getByText("No machine matches").waitFor();
      expect(await found.count(), query).toBe(0);
      await filter.fill(query);
      await found.waitFor();
    }
    await filter.fill("no-such-thing");
    await page.getByText("No machine matches").waitFor();
    for (const name of ["Drains", "Pending pods", "Timeline"])
      expect(await region(name).textContent()).toMatch(/^(?!.*none).*\d hidden by the filter$/);
  });

  test("every view has a link, and Back returns to the one before", async (context) => {
    const { page, panel, filter, tile } = await open(context);
    await filter.pressSequentially("pool");
    await tile(worker.id).click();
    await panel.waitFor();
    expect(new URL(page.url()).search).toBe(`?q=pool&machine=${worker.id}`);
    await page.reload();
    await panel.getByText(worker.name).waitFor();
    await page.goBack();
    await untilFocused(tile(worker.id));
    expect([await panel.count(), await filter.inputValue()]).toEqual([0, "pool"]);
    await page.goBack();
    await tile(leaving.id).waitFor();
    expect([page.url(), await filter.inputValue()]).toEqual([`${dashboard}/`, ""]);
    await page.goto(`${dashboard}/?machine=i-0`);
    await panel.getByText("no such machine").waitFor();
  });

  test("rolls, savings and the longest names fit at every width", async (context) => {
    const due = {
      id: "i-1",
      node: NODE,
      state: "Blocked",
      waitsFor: `the budget ${NODE} allows no eviction`,
    };
    const underWay = { id: worker.id, node: NODE, progress: `waiting for ${NODE}`, canary: true };
    const { page, region, panel, tile } = await open(context, dashboard, (view) => {
      Object.assign(view, { cluster: long("cluster", 100), dryRun: true });
      const { groups, savings } = view.report;
      const renewal = { state: "Halted", message: NODE, toReplace: 2, underWay: [underWay], due: [due] };
      for (const group of groups)
        Object.assign(group, { renewal, paused: true, hourlyCost: 1234.5, unrequestedPercent: 40 });
      const kind = { group: BROKEN, instanceType: "m5.large" };
      const since = view.report.at;
      savings.push({
        id: "s",
        step: "draining",
        since,
        remove: [{ ...kind, node: NODE }],
        launch: [kind],
        hourlySaving: 0.5,
      });
    });
    await page.emulateMedia({ reducedMotion: "reduce" });
    await region("Savings under way").getByText("Saves $0.50/h").waitFor();
    await region("pool").getByText("$1,234.50/h at list prices, 40% unrequested").waitFor();
    await region("Renewal of pool").getByText("roll halted").waitFor();
    const misfits = () =>
      page.evaluate(() =>
        [...document.querySelectorAll("body *")].flatMap((element) => {
          const box = element.getBoundingClientRect();
          const frame = element.parentElement.closest(".tile, .card, dialog, body").getBoundingClientRect();
          const outside = box.width > 0 && (box.left < frame.left - 1 || box.right > frame.right + 1);
          const wrapped = element.matches(".badge, .freshness") && (box.height > 24 || box.height === 0);
          return outside || wrapped ? element.outerHTML.slice(0, 120) : [];
        }),
      );
    for (const width of [1280, 720, 320]) {
      await page.setViewportSize({ width, height: 700 });
      await retry(async () => expect(await misfits(), `at ${width}`).toEqual([]));
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    }
    await tile(leaving.id).click();
    await panel.getByText("It is going").waitFor();
    expect(await misfits()).toEqual([]);
  });

  // These two mostly wait, so they do it together.
  test.concurrent("a machine that is parked is shown as warm, and the focus follows it", async (context) => {
    const { page, panel, region, tile } = await open(context, `${dashboard}/?machine=${worker.name}`);
    const scale = (replicas: number) => sandbox.kubectl("scale", "nodegroup/pool", `--replicas=${replicas}`);
    await panel.getByText("It stays").waitFor();
    await sandbox.kubectl("delete", "deployment/search", "--wait=false");
    await scale(0);
    await panel.getByText("Deleted Node").waitFor();
    await panel.getByText("It waits in the warm pool").waitFor();
    // The link has the Node's name as the page shows it, and that Node is gone.
    await page.goto(`${dashboard}/?machine=${worker.name.split(".")[0]}`);
    await panel.getByText("It waits in the warm pool").waitFor();
    await page.keyboard.press("Escape");
    await untilFocused(page.getByRole("button", { name: `${worker.id}, Warm` }));
    await scale(1);
    await untilFocused(page.getByRole("button", { name: `${worker.name}, Ready` }));

    // What has the focus may also go for good.
    await page.evaluate(() => {
      history.pushState(null, "", "?q=pool+fixed");
      dispatchEvent(new PopStateEvent("popstate"));
    });
    await untilFocused(region("pool"));
    expect(await tile(worker.id).count()).toBe(0);
  });

  test.concurrent("through a port-forward to the standby, a panel works, and freezes when it is stale", async (context) => {
    const relay = await startRelay(sandbox.controlPlane.port);
    const holders = async () =>
      (await sandbox.kube.list(LEASES, { namespace: "kube-system" })).map(({ spec }) => spec.holderIdentity);
    const before = await holders();
    const env = { ...ELECTED, KUBERNETES_SERVICE_PORT: String(relay.port), NODETIDE_SANDBOX_URL: "" };
    const standby = await sandbox.startController(withEnv(env), "standby");
    await retry(() => call(standby.dashboard));
    const url = await portForward(standby.dashboard, context);
    const { page, panel, region } = await open(context, `${url}/?machine=${leaving.id}`);
    await panel.getByText("It is going").waitFor();
    await panel.getByText("blocked by budget").waitFor();
    expect(await holders()).toEqual(before);
    expect(await page.getByText("Add load").count()).toBe(0);

    async function expectFrozen(cause: string) {
      await panel.getByRole("alert").getByText(cause).waitFor();
      const times = () => page.locator("time").allTextContents();
      const [shown, age] = [await times(), await page.locator(".freshness").textContent()];
      expect(shown).toContainEqual(expect.stringMatching(/ left at \d\d:\d\d:\d\d$/));
      await waitFor(async () => (await page.locator(".freshness").textContent()) !== age);
      expect(await times()).toEqual(shown);
      expect(await page.locator("main.frozen, dialog .frozen").count()).toBe(2);
    }
    relay.close();
    await expectFrozen("cannot reach Kubernetes");
    await standby.kill();
    await expectFrozen("the controller does not answer");
    await page.keyboard.press("Escape");
    await page.locator("body > .stale").getByRole("alert").waitFor();
    expect(await region("pool").count()).toBe(1);
    expect(await page.title()).toContain("(stale)");
  });
});
