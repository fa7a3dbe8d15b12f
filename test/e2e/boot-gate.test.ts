import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { HOOKS } from "../../src/api/marks.ts";
import { Machine } from "../../src/providers/aws/bootgate/testing/machine.ts";
import { startAws } from "../../src/sandbox/aws/cloud.ts";
import { awsClients } from "../support/aws.ts";
import { PROGRAM } from "../support/cluster.ts";
import { outsideTool } from "../support/tools.ts";
import { retry, waitFor } from "../support/wait.ts";

const SCRIPT = "#!/bin/bash\nsystemctl start kubelet\necho The script ran to its end\n";
const NODE_CONFIG = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";
const ECR_IMAGE = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/app:v1";
const NOWHERE = "http://127.0.0.1:1";

const userdata = (args, input = "") =>
  spawnSync(process.execPath, [PROGRAM, "userdata", ...args], { input, encoding: "utf8" });
const gated = (input, ...args) => userdata([...args, "-"], input).stdout;
const says = (machine, text) => retry(() => expect(machine.console).toContain(text));

function machineFor({ onTestFinished }, userData) {
  const machine = new Machine(userData);
  onTestFinished(() => machine.discard());
  return machine;
}

/** A simulated group with the launch hook and one machine, which runs `userData` with the real AWS CLI. */
async function startGroup(context, userData, pool) {
  const cli = await outsideTool("aws", context);
  const machine = new Machine(userData);
  machine.write("bin/aws", `#!/bin/bash\nexec "${cli}" "$@"\n`);
  const boots = [];
  const host = {
    powerOn(spec) {
      boots.push(spec);
      machine.boot(spec.metadataUrl, { ...aws.env, AWS_ACCESS_KEY_ID: "machine" });
    },
    powerOff: () => machine.powerOff(),
  };
  const aws = await startAws({ host, bootSeconds: 0.1, resumeSeconds: 0.1 });
  context.onTestFinished(() => aws.close().then(() => machine.discard()));

  const { autoScaling, createGroup } = awsClients(aws.env);
  const group = { AutoScalingGroupName: "workers" };
  const hook = { ...group, LifecycleHookName: HOOKS.launch };
  // The launch template has no gate, or the simulation would complete the hook in the script's place.
  await createGroup("workers", { size: 0, max: 1 });
  await autoScaling.putLifecycleHook({ ...hook, LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" });
  const resize = (DesiredCapacity) => autoScaling.setDesiredCapacity({ ...group, DesiredCapacity });
  await (pool ? autoScaling.putWarmPool({ ...group, ...pool }) : resize(1));
  const { id, metadataUrl } = await waitFor(() => boots[0]);

  return {
    machine,
    boots,
    resize,
    reboot: () => host.powerOn({ id, metadataUrl }),
    actions: () =>
      aws.calls.filter((call) => call.caller === "machine" && !call.error).map(({ action }) => action),
    complete: () =>
      autoScaling.completeLifecycleAction({ ...hook, InstanceId: id, LifecycleActionResult: "CONTINUE" }),
    reaches: (state) =>
      retry(async () => {
        const found = await autoScaling.describeAutoScalingInstances({ InstanceIds: [id] });
        expect(found.AutoScalingInstances[0].LifecycleState, machine.console).toBe(state);
      }),
  };
}

describe.concurrent("on a machine", () => {
  test("holds through warming, pulls and a reboot, and opens on the boot into service", async (context) => {
    const userData = gated(SCRIPT, "--os", "al2", "--pre-pull", "nginx:1.27");
    const { machine, actions, reaches, reboot, resize } = await startGroup(context, userData, {});
    await says(machine, "Holding the kubelet: the target state is Warmed:Stopped");
    await says(machine, "docker.io/library/nginx:1.27");
    expect(machine.console).toMatch(/The script ran to its end.*ctr --namespace k8s.io images pull/s);
    await retry(() =>
      expect(actions(), machine.console).toContain("autoscaling:RecordLifecycleActionHeartbeat"),
    );
    expect(machine.kubeletStarted).toBe(false);

    reboot();
    await says(machine, "Holding the kubelet");
    await says(machine, "images pull");
    expect(actions()).not.toContain("autoscaling:CompleteLifecycleAction");
    machine.write("registry-open");
    await reaches("Warmed:Stopped");
    expect(machine.kubeletStarted).toBe(false);

    await resize(1);
    await waitFor(() => machine.kubeletStarted);
    await says(machine, "nodetide-warm-up.service ended with 0");
    await reaches("Pending:Wait");
    expect(actions().filter((action) => action.endsWith("CompleteLifecycleAction"))).toHaveLength(1);
  });

  test("opens on a running member with no boot, and is shut again on a boot back in the pool", async (context) => {
    const pool = { PoolState: "Running", InstanceReusePolicy: { ReuseOnScaleIn: true } };
    const group = await startGroup(context, gated(NODE_CONFIG, "--os", "al2023"), pool);
    const { machine, reaches, resize } = group;
    await reaches("Warmed:Running");
    expect(machine.kubeletStarted).toBe(false);

    await resize(1);
    await waitFor(() => machine.kubeletStarted);
    expect(group.boots).toHaveLength(1);
    await reaches("Pending:Wait");
    await group.complete();
    await reaches("InService");

    await resize(0);
    await reaches("Warmed:Running");
    group.reboot();
    await says(machine, "Holding the kubelet: the target state is Warmed:Running");
    expect(machine.kubeletStarted).toBe(false);
  });

  test("neither pulls nor touches the hook on a cold start", async (context) => {
    const { machine, actions } = await startGroup(
      context,
      gated(SCRIPT, "--os", "al2", "--pre-pull", "nginx"),
    );
    await waitFor(() => machine.kubeletStarted);
    await says(machine, "nodetide-warm-up.service ended with 0");
    expect(machine.console).not.toContain("ctr");
    expect(actions()).toEqual([]);
  });

  test("stays shut while the metadata service does not answer", async (context) => {
    const machine = machineFor(context, gated(SCRIPT, "--os", "al2"));
    machine.boot(NOWHERE);
    await says(machine, "Holding the kubelet: the target state is unknown");
    expect(machine.kubeletStarted).toBe(false);
  });

  /** Boots against a metadata service that gives this target state, or this HTTP status. */
  async function bootWith(context, state) {
    const server = createServer(({ method }, response) => {
      if (method === "PUT") response.end("token");
      else if (typeof state === "number") response.writeHead(state).end();
      else response.end(state);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    context.onTestFinished(() => server.close());
    const machine = machineFor(context, gated(SCRIPT, "--os", "al2"));
    machine.write("bin/sleep", '#!/bin/bash\n[[ $1 == 1 ]] && echo polled || exec /bin/sleep "$1"\n');
    machine.boot(`http://127.0.0.1:${server.address().port}`);
    return machine;
  }

  for (const state of ["Standby", "Detached", 404]) {
    test(`opens on ${state}`, async (context) => {
      const machine = await bootWith(context, state);
      await waitFor(() => machine.kubeletStarted);
      await says(machine, "nodetide-warm-up.service ended with 0");
      expect(machine.console.match(/polled/g) ?? []).toHaveLength(state === 404 ? 59 : 0);
    });
  }

  test("stays shut through lasting errors other than 404", async (context) => {
    const machine = await bootWith(context, 500);
    await waitFor(() => machine.console.match(/polled/g)?.length > 62);
    expect(machine.kubeletStarted).toBe(false);
  });

  test("goes on after an image that cannot be pulled, and logs in to ECR in the image's region", async (context) => {
    const machine = machineFor(context, gated("", "--os", "al2023", "--pre-pull", `missing,${ECR_IMAGE}`));
    machine.write("bin/aws", '#!/bin/bash\necho "password-for-$4"\n');
    machine.write("bin/sleep", "#!/bin/bash\n");
    machine.write("registry-open");
    machine.write("scripts/pull", "#!/bin/bash\nusr/local/bin/nodetide-pre-pull\n");
    machine.boot(NOWHERE);
    await says(machine, `Pulled ${ECR_IMAGE}`);
    expect(machine.console.match(/certs.d docker.io\/library\/missing:latest/g)).toHaveLength(3);
    expect(machine.console).toContain(`--user AWS:password-for-eu-west-1 ${ECR_IMAGE}`);
  });
});

describe.each([[[]], [["--pre-pull", ECR_IMAGE]]])("what is installed with %j", (args) => {
  async function installed(context) {
    const machine = machineFor(context, gated("", "--os", "al2023", ...args));
    machine.boot(NOWHERE);
    await says(machine, "Holding the kubelet");
    const within = (folder) =>
      readdirSync(join(machine.root, folder)).map((name) => join(machine.root, folder, name));
    return { machine, within };
  }

  test("passes shellcheck", async (context) => {
    const shellcheck = await outsideTool("shellcheck", context);
    const { within } = await installed(context);
    const { status, stdout } = spawnSync(shellcheck, [...within("boothooks"), ...within("usr/local/bin")]);
    expect([status, `${stdout}`]).toEqual([0, ""]);
  });

  test("passes systemd-analyze verify", async (context) => {
    const analyze = await outsideTool("systemd-analyze", context);
    const { within } = await installed(context);
    const units = within("etc/systemd/system").filter((path) => path.endsWith(".service"));
    const { status, stderr } = spawnSync(analyze, ["verify", "--man=no", ...units], { encoding: "utf8" });
    expect(units).toHaveLength(3);
    // It also remarks on this computer's own units.
    expect([status, stderr.split("\n").filter((line) => /nodetide|kubelet/.test(line))]).toEqual([0, []]);
  });
});

describe("the command", () => {
  test("changes nothing in its own output, however that is encoded", () => {
    const args = ["--os", "al2", "--gzip", "--base64"];
    const packed = gated(SCRIPT, ...args, "--pre-pull", "nginx");
    expect(packed).toMatch(/^H4sI\S+\n$/);
    expect(gated(packed, ...args)).toBe(packed);
    expect(gated(packed, "--os", "al2")).toContain(SCRIPT);
  });

  test("prints the gate alone with no file, and says that Bottlerocket's holds once", () => {
    expect(userdata(["--os", "bottlerocket"], SCRIPT)).toMatchObject({
      status: 0,
      stdout: "[settings.autoscaling]\nshould-wait = true\n",
      stderr: expect.stringContaining("holds only once"),
    });
  });

  test("refuses to pre-pull onto instance store, unless the pool keeps running", () => {
    const input = `${NODE_CONFIG}spec: {instance: {localStorage: {strategy: RAID0}}}\n`;
    const args = ["--os", "al2023", "--pre-pull", "nginx", "-"];
    expect(userdata(args, input)).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringContaining("instance store"),
    });
    expect(userdata(["--pool-state", "Running", ...args], input).status).toBe(0);
  });

  test.each([
    [[], "--os al2023|al2|bottlerocket"],
    [["--os", "al2", "no-such-file"], "Cannot read no-such-file"],
    [["--os", "bottlerocket", "--pre-pull", "nginx"], "Leave out --pre-pull"],
    [["--os", "al2", "-"], "EC2 allows 16 KB"],
  ])("prints nothing and exits with 2 for %j", (args, message) => {
    expect(userdata(args, SCRIPT + "#".repeat(15_000))).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  });
});
