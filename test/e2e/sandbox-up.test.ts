import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { awsClients } from "../support/aws.ts";
import { PROGRAM, retry, waitFor } from "../support/cluster.ts";
import { childrenOf, isRunning } from "../support/processes.ts";
import { outsideTool } from "../support/tools.ts";

// Folders of its own, so that it finds no other sandbox and so that what is left behind shows.
const temporary = mkdtempSync(join(tmpdir(), "nodetide-test-"));
const home = mkdtempSync(join(tmpdir(), "nodetide-test-"));
const caller = {
  ...process.env,
  TMPDIR: temporary,
  AWS_PROFILE: "production",
  METADATA_SERVER_DETECTION: "none",
  HTTP_PROXY: "http://127.0.0.1:1",
  HTTPS_PROXY: "http://127.0.0.1:1",
  DRY_RUN: "true",
  NODE_NAME: "laptop",
  AWS_ENDPOINT_URL_EC2: "http://127.0.0.1:1",
  GOOGLE_APPLICATION_CREDENTIALS: join(home, "production.json"),
};
const started = [];
afterAll(() => {
  for (const child of started) child.kill("SIGKILL");
  for (const folder of [temporary, home]) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});

const run = (command, args, env = {}) =>
  spawnSync(command, args, { env: { ...caller, HOME: home, ...env }, encoding: "utf8" });
const nodetide = (...args) => run(process.execPath, [PROGRAM, ...args]);

async function up(...flags) {
  const child = spawn(process.execPath, [PROGRAM, "sandbox", "up", "--json", ...flags], { env: caller });
  started.push(child);
  const printed = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) child[stream].on("data", (data) => (printed[stream] += data));
  await waitFor(() => printed.stdout.includes("\n") || child.exitCode !== null, { timeoutMs: 200_000 });
  expect(child.exitCode, printed.stderr).toBeNull();
  const { env, dashboard } = JSON.parse(printed.stdout);
  const sh = (line) => {
    const { status, stdout, stderr } = run("/bin/sh", ["-c", line], env);
    expect(status, stderr).toBe(0);
    return stdout.trim();
  };
  return { child, printed, env, dashboard, sh };
}

test.each([
  [["sandbox"], 2, "interrupt <node>"],
  [["sandbox", "up", "--boot-seconds", "-1"], 2, "--boot-seconds: use seconds"],
  [["sandbox", "interrupt", "a", "--kind", "meteor"], 2, "use one of spot, rebalance, maintenance, preempt"],
  [["sandbox", "up", "--stock-out", "mars-1a"], 2, "--stock-out takes: us-east-1a"],
  [["sandbox", "tour", "--chapters", "moon"], 2, "--chapters takes: labels"],
  [["sandbox", "interrupt", "a"], 1, "No sandbox is running"],
])("%j is refused with %i", (args, status, message) => {
  expect(nodetide(...args)).toMatchObject({ status, stderr: expect.stringContaining(message) });
});

describe("an empty sandbox", () => {
  const behaviour = ["--stock-out", "us-east-1b", "--throttle-percent", "100"];
  let sandbox;

  test("prints an environment in which kubectl reaches it", async () => {
    sandbox = await up("--empty", "--no-controller", "--no-agents", "--boot-seconds", "0", ...behaviour);
    expect(sandbox.dashboard).toBeNull();
    expect(sandbox.sh("kubectl get nodes,nodegroups,deployments -o name")).toBe("");
    expect(readdirSync(/^Logs: (.*)$/m.exec(sandbox.printed.stderr)[1])).toContain("kube-apiserver.log");
    for (const name of [
      "AWS_ENDPOINT_URL",
      "INSTANCE_METADATA_URL",
      "GCE_METADATA_HOST",
      "NODETIDE_GCP_ENDPOINT",
    ]) {
      expect(sandbox.env[name]).toMatch(/^(http:\/\/)?127\.0\.0\.1:\d+$/);
    }
    expect(sandbox.env.GOOGLE_APPLICATION_CREDENTIALS).toBe("");
  });

  test("takes a group from the AWS CLI, whatever the caller's profile, and interrupts its node", async (context) => {
    const aws = await outsideTool("aws", context);
    const data = "ImageId=ami-12345678,InstanceType=m5.large";
    sandbox.sh(
      `"${aws}" ec2 create-launch-template --launch-template-name web --launch-template-data ${data}`,
    );
    sandbox.sh(
      `"${aws}" autoscaling create-auto-scaling-group --auto-scaling-group-name a --min-size 1 --max-size 1 ` +
        "--launch-template LaunchTemplateName=web --availability-zones us-east-1a",
    );
    const node = await waitFor(() => sandbox.sh("kubectl get nodes -o name").replace("node/", "") || false);
    expect(sandbox.sh(`nodetide sandbox interrupt ${node} --kind rebalance`)).toMatch(/rebalance/i);
    const { annotations } = JSON.parse(sandbox.sh(`kubectl get node ${node} -o json`)).metadata;
    const asked = await fetch(`${annotations["sandbox.nodetide.io/metadata-url"]}/latest/api/token`, {
      method: "PUT",
      headers: { "X-aws-ec2-metadata-token-ttl-seconds": "60" },
    });
    expect(asked.status).toBe(200);
    expect(readdirSync(home)).not.toContain(".kube");
  });

  test("has the stock-out and the throttling that it was asked for", async () => {
    const { ec2 } = awsClients(sandbox.env);
    const machine = { ImageId: "ami-12345678", InstanceType: "m5.large", MinCount: 1, MaxCount: 1 };
    const launch = ec2.runInstances({ ...machine, Placement: { AvailabilityZone: "us-east-1b" } });
    await expect(launch).rejects.toMatchObject({ name: "InsufficientInstanceCapacity" });
    const controller = awsClients({ ...sandbox.env, AWS_ACCESS_KEY_ID: "nodetide-controller" });
    await expect(controller.ec2.describeInstances({})).rejects.toMatchObject({
      name: "RequestLimitExceeded",
    });
  });

  test("is found without its environment", () => {
    expect(nodetide("sandbox", "interrupt", "typo")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('No machine is called "typo"'),
    });
  });

  test("leaves no process and no file behind after kill -9", async () => {
    const children = childrenOf(sandbox.child.pid);
    expect(children.length).toBeGreaterThanOrEqual(4);
    sandbox.child.kill("SIGKILL");
    await waitFor(() => !children.some(isRunning) && readdirSync(temporary).length === 0);
  });
});

test("the samples come up, and SIGTERM removes everything before the sandbox ends", async () => {
  const { child, printed, dashboard, sh } = await up("--boot-seconds", "0.5");
  expect(dashboard).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(sh("kubectl get nodegroups -o jsonpath={..metadata.name}")).toBe("batch spot workers");
  expect((await fetch(dashboard)).status).toBe(200);
  const readyReplicas = "kubectl get deployments web reports -o 'jsonpath={.items[*].status.readyReplicas}'";
  await retry(() => expect(sh(readyReplicas)).toBe("6 2"), { intervalMs: 500 });

  const children = childrenOf(child.pid);
  child.kill("SIGTERM");
  expect(await once(child, "close")).toEqual([0, null]);
  expect(children.filter(isRunning)).toEqual([]);
  expect(readdirSync(temporary)).toEqual([]);
  expect(printed.stdout.trimEnd().split("\n")).toHaveLength(1);
});
