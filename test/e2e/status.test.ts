import { describe, expect, test } from "vitest";
import { nodeGroupCrd } from "../../src/api/crd.ts";
import { NODE_GROUPS, PODS } from "../../src/kube/resources.ts";
import { PROGRAM } from "../support/cluster.ts";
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

const sandbox = await useSandbox({ crd: false, controller: false, agents: false });
const { nodetide, kube, kubectl } = sandbox;

async function json(...args: string[]) {
  const { code, stdout, stderr } = await nodetide([...args, "-o", "json"]);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

/** The scheduler may first refuse a pod before it has seen the one node. */
const unschedulable = (name: string) =>
  retry(async () => {
    const { status } = await kube.get(PODS, { name, namespace: "default" });
    expect(status.conditions[0].message).toContain("0/1 nodes are available");
  });

describe("with no CRD and no controller", () => {
  test("status lists the Nodes, with their load, and says why there are no groups", async () => {
    await sandbox.addNode({ nodeName: "lone-node", taints: [{ key: "lone", effect: "NoSchedule" }] });
    await sandbox.apply(pod("resident", { nodeName: "lone-node", cpu: "1" }), pod("giant", { cpu: "64" }));
    await unschedulable("giant");

    const { code, stdout } = await nodetide(["status"]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^Problems\n.*1 pod of default\/giant/);
    expect(stdout).toMatch(/Ready +i-\w+ +lone-node +m5\.large +\d+\w+ +1 +5\d%/);
    expect(stdout).toContain("The NodeGroup CRD is not installed");
    expect(stdout).not.toContain("\x1b");
  });

  test("explain answers for a pod and for a node", async () => {
    expect(await json("explain", "pod/giant")).toMatchObject({
      verdict: "unplaceable",
      summary: expect.stringContaining("no NodeGroup"),
      scheduler: expect.stringContaining("0/1 nodes are available"),
    });
    expect(await json("explain", "node", "lone-node")).toMatchObject({
      verdict: "keep",
      pods: ["default/resident"],
    });
  });

  test.for([
    { args: ["pod", "gaint"], code: 1, says: "Did you mean giant?" },
    { args: ["pod", "giant", "-n", "kube-system"], code: 1, says: "Did you mean default/giant?" },
    { args: ["node", "lone-nod"], code: 1, says: "Did you mean lone-node?" },
    { args: ["nod", "lone-node"], code: 2, says: "Did you mean node?" },
    { args: ["pod"], code: 2, says: "Name one pod" },
    { args: ["pod", "giant", "--context", "other"], code: 2, says: 'no usable context "other"' },
  ])("explain $args is refused with a hint", async ({ args, code, says }) => {
    expect(await nodetide(["explain", ...args])).toEqual({
      code,
      stdout: "",
      stderr: expect.stringContaining(says),
    });
  });

  test("a bad credential is an error, not an empty cluster", async () => {
    const kubeconfig = sandbox.controlPlane.writeKubeconfig("wrong.conf", "no-such-token");
    const { code, stderr } = await nodetide(["status", "--kubeconfig", kubeconfig]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("Unauthorized")]);
  });
});

describe("with a controller", () => {
  let controller;
  let worker;

  test("status shows pool members, and --watch prints a line as they come", async () => {
    const args = [PROGRAM, "status", "--watch", "-o", "json"];
    const watcher = sandbox.workspace.spawn({ command: process.execPath, args, env: sandbox.env }, "pipe");
    let printed = "";
    watcher.stdout.on("data", (chunk) => (printed += chunk));
    await waitFor(() => printed.includes("\n"));

    await sandbox.apply(nodeGroupCrd());
    await retry(() => kube.list(NODE_GROUPS));
    const userData = (await nodetide(["userdata", "--os", "al2023"])).stdout;
    [worker] = await sandbox.addGroup("workers", { userData });
    await sandbox.apply(
      pod("notebook", { nodeName: worker.name }),
      nodeGroup("workers", {
        aws: { autoScalingGroup: "workers", warmPool: { minSize: 1, maxPreparedCapacity: 1 } },
        autoscaling: { minSize: 0, maxSize: 3 },
      }),
      nodeGroup("typo", { aws: { autoScalingGroup: "wrokers" } }),
    );
    controller = await sandbox.startController(withEnv({ NODETIDE_LEADER_ELECT: "true" }));

    const report = await retry(() => {
      const latest = JSON.parse(printed.split("\n").at(-2));
      expect(latest.groups[1].counts).toMatchObject({ Warm: 1, Ready: 1 });
      expect(latest.problems).toHaveLength(2);
      // Groups, Events and the Lease each reach the watcher by a way of their own.
      expect(latest.problems[0]).toMatchObject({
        subject: "group typo",
        message: expect.stringContaining("wrokers"),
      });
      expect(latest.timeline.map(({ reason }) => reason)).toContain("WarmPoolSet");
      expect(latest.gaps).toEqual([]);
      return latest;
    });
    watcher.kill("SIGINT");
    expect(await waitFor(() => watcher.exitCode)).toBe(0);
    expect(report.ungrouped.map(({ node }) => node)).toEqual(["lone-node"]);
    expect(await json("explain", "node", report.groups[1].machines[0].id)).toMatchObject({
      verdict: "pooled",
    });
  });

  test("explain gives each group's reason, and what keeps a node", async () => {
    const { stdout } = await nodetide(["explain", "pod", "giant"]);
    expect(stdout).toMatch(/typo +nodetide does not size it/);
    expect(stdout).toMatch(/workers +.*64 CPU/);
    await retry(async () =>
      expect((await json("explain", "node", worker.name)).summary).toMatch(
        /^It stays: pod default\/notebook has no controller/,
      ),
    );
  });

  test("a user confined to one namespace gets the controller's own words", async () => {
    await kubectl("create", "serviceaccount", "dev");
    await kubectl("create", "role", "dev", "--verb=get,list", "--resource=pods,events");
    await kubectl("create", "rolebinding", "dev", "--role=dev", "--serviceaccount=default:dev");
    const token = await sandbox.serviceAccountToken("default", "dev");
    const asDev = ["--kubeconfig", sandbox.controlPlane.writeKubeconfig("dev.conf", token)];
    await retry(async () =>
      expect(await json("explain", "pod", "giant", ...asDev)).toMatchObject({
        verdict: "unknown",
        summary: expect.stringMatching(/controller last said: .*64 CPU/),
        gaps: [{ state: "forbidden" }],
      }),
    );
    expect(await nodetide(["status", ...asDev])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("May not list nodes"),
    });
  });

  test("explain says when an unneeded node goes, by the controller's own clock", async () => {
    await kubectl("delete", "pod", "notebook", "--now");
    const since = await waitFor(
      async () => (await kube.get(NODE_GROUPS, "workers")).status.unneeded?.[worker.name],
    );
    expect(await json("explain", "node", worker.name)).toMatchObject({
      verdict: "waiting",
      removeAt: new Date(since + 600_000).toISOString(),
    });
  });

  test("once the controller stops, status says first that the data may be old", async () => {
    await controller.kill("SIGTERM");
    expect((await nodetide(["status"])).stdout).toMatch(/^The controller is not running.*may be old/);
  });

  test("a drain is shown with its deadline and the budget that blocks it", async () => {
    await sandbox.apply(deployment("web"), budget("web", { minAvailable: 1 }));
    await sandbox.readyPods("web", 1);
    const [since, deadline] = [0, 600_000].map((ms) => new Date(Date.now() + ms).toISOString());
    const notices = [{ reason: "Maintenance", eventId: "e", action: "drain", since, deadline }];
    const record = JSON.stringify({ v: 1, instanceId: worker.id, cordoned: true, notices });
    await kubectl("annotate", "node", worker.name, `nodetide.io/agent-retirement=${record}`);
    const { stdout } = await nodetide(["status"]);
    expect(stdout).toMatch(
      /deadline in \d+m.* maintenance is scheduled; 1 pod to go\n +default\/web-\S+ +blocked by budget default\/web/,
    );
  });
});
