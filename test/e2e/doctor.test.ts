import { dirname } from "node:path";
import { expect, test } from "vitest";
import { nodeGroupCrd } from "../../src/api/crd.ts";
import { DAEMON_SETS } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { grantHandlerRights, HANDLER } from "../../src/sandbox/termination-handler.ts";
import { CLUSTER_TAG, exampleValues, iamPolicy, installChart, NAMESPACE } from "../support/chart.ts";
import { gcpGroup } from "../support/gcp-groups.ts";
import { groupIn } from "../support/groups.ts";
import { daemonSet, deployment, retry, useSandbox, waitFor } from "../support/sandbox.ts";
import { outsideTool } from "../support/tools.ts";

const sandbox = await useSandbox({ crd: false, agents: false, controller: false, chart: false });
const { kube, aws, gcp } = sandbox;
aws.settings.policies.doctor = [iamPolicy("doctor")];
const AS_DOCTOR = sandbox.cloudEnv("doctor");

async function doctor(env = {}, ...args) {
  const { code, stdout, stderr } = await sandbox.nodetide(["doctor", "--output", "json", ...args], {
    env: { ...AS_DOCTOR, ...env },
  });
  expect(stderr).toBe("");
  const { healthy, findings } = JSON.parse(stdout);
  expect(code).toBe(healthy ? 0 : 1);
  // No controller runs here.
  const problems = findings.filter(
    ({ severity, message }) => severity !== "ok" && !message.includes("No controller has written"),
  );
  const about = (check) => problems.filter((one) => one.check === check);
  const said = (check) => about(check).map(({ subject, message, fix }) => `${subject}: ${message} ${fix}`);
  return { healthy, findings, problems, about, said };
}

async function install(values) {
  await installChart(sandbox, values);
  await sandbox.kubectl(
    "-n",
    NAMESPACE,
    "rollout",
    "status",
    "deployment,daemonset",
    "--selector=app.kubernetes.io/name=nodetide",
  );
}

/** The API server authorises from a cache, which follows a role's change. */
const authoriserSays = (answer, account, verb, kind) =>
  retry(async () => {
    const as = `--as=system:serviceaccount:${NAMESPACE}:${account}`;
    const { stdout } = await sandbox.run(sandbox.binaries.kubectl, [
      "auth",
      "can-i",
      verb,
      kind,
      "-n",
      "kube-system",
      as,
    ]);
    expect(stdout.trim()).toBe(answer);
  });

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const userData = addBootGate("", "al2023", []);
const healthy = groupIn(sandbox, "healthy");

test("before an install, misses the CRD, and asks no cloud", async () => {
  const { problems } = await doctor();
  expect(problems.map(({ check, severity }) => [check, severity])).toEqual([
    ["crd", "error"],
    ["install", "warning"],
  ]);
  expect([...aws.calls, ...gcp.calls]).toEqual([]);
});

test("finds nothing wrong with a sound install, and changes nothing", async () => {
  await sandbox.addGroup("healthy", { tags: CLUSTER_TAG, hookSeconds: 300, userData });
  await install({
    controller: { bootstrapTokens: true, startBeforeEvict: true, autoDiscovery: ["asg:tag=a"] },
  });
  expect(await doctor()).toMatchObject({ healthy: true, problems: [] });

  await healthy.declare({
    aws: { warmPool: {} },
    autoscaling: { maxSize: 3 },
    disruption: { startBeforeEvict: true },
  });
  await sandbox.apply(gcpGroup("vms", { replicas: 0 }, { join: "BootstrapToken" }));
  const { findings, problems } = await doctor();
  expect(problems).toEqual([]);
  const passed = findings.filter(({ severity }) => severity === "ok").map(({ check }) => check);
  expect(passed).toEqual(
    expect.arrayContaining(["rbac", "crd", "permissions", "termination-hook", "boot-gate", "cluster-tag"]),
  );
  const calls = [...aws.calls, ...gcp.calls].filter(({ caller }) => caller === "doctor");
  expect(calls.filter(({ action }) => !/:(Describe|Get)|\.(get|list)$/.test(action))).toEqual([]);
  expect((await healthy.object()).status).toBeUndefined();
});

test("finds a missing hook, a short one, an ungated pool and a missing tag, and its fixes mend them", async (context) => {
  await outsideTool("aws", context);
  await Promise.all([
    sandbox.addGroup("(bare)", { tags: { "kubernetes.io/cluster/other": "owned" } }),
    sandbox.addGroup("short", { tags: CLUSTER_TAG, hookSeconds: 300, labels: { pool: "short" } }),
  ]);
  await sandbox.autoScaling.putWarmPool({ AutoScalingGroupName: "short", MaxGroupPreparedCapacity: 1 });
  await sandbox.apply(deployment("slow", { nodeSelector: { pool: "short" }, graceSeconds: 900 }));
  await sandbox.readyPods("slow", 1);
  // Until the new nodes have their agents, that is a finding too.
  await retry(async () =>
    expect(
      (await kube.get(DAEMON_SETS, { name: "nodetide-agent", namespace: NAMESPACE })).status,
    ).toMatchObject({
      desiredNumberScheduled: 3,
      numberReady: 3,
    }),
  );

  const { said, about } = await doctor();
  expect(said("termination-hook")).toEqual(
    matching(
      /bare.: It has no termination hook.*agent.completeLifecycleHook=drain/,
      /short: .* waits 300s.*default\/slow.* 900s/,
    ),
  );
  expect(said("boot-gate")).toEqual(matching(/short: .*nodetide userdata/));
  expect(said("cluster-tag")).toEqual(matching(/bare.: It lacks the tag kubernetes.io\/cluster\/sandbox/));

  const fixes = [...about("termination-hook"), ...about("cluster-tag")].map(({ fix }) => fix);
  const env = { PATH: `${dirname(await outsideTool("aws"))}:${process.env.PATH}` };
  await Promise.all(fixes.map((fix) => sandbox.output("sh", ["-c", fix], { env })));
  expect((await doctor()).problems).toMatchObject([{ check: "boot-gate" }]);
});

test("advises no tag that would stop launches, and names an optional read that is denied", async () => {
  const template = { MetadataOptions: { InstanceMetadataTags: "enabled" } };
  await sandbox.createGroup("shown", { size: 0, hookSeconds: 300, template });
  await groupIn(sandbox, "shown").declare({});
  const deny = { Effect: "Deny", Action: "ec2:DescribeAvailabilityZones", Resource: "*" };
  aws.settings.policies.older = [iamPolicy("doctor"), { Statement: [deny] }];
  const { said, about } = await doctor(sandbox.cloudEnv("older"));
  expect(said("cluster-tag")).toEqual(
    matching(/shown: It lacks.*instance metadata.*PropagateAtLaunch=false/),
  );
  expect(about("permissions")).toMatchObject([
    { severity: "warning", fix: expect.stringContaining("ec2:DescribeAvailabilityZones") },
  ]);
  await sandbox.kubectl("delete", "nodegroup", "shown");
});

test("warns of prices that cannot be read, and names what to allow", async ({ onTestFinished }) => {
  const deny = { Effect: "Deny", Action: ["pricing:*", "ec2:DescribeSpotPriceHistory"], Resource: "*" };
  aws.settings.policies.unpriced = [iamPolicy("doctor"), { Statement: [deny] }];
  gcp.settings.billingApi = false;
  onTestFinished(() => {
    gcp.settings.billingApi = true;
  });
  const warnings = (await doctor(sandbox.cloudEnv("unpriced"))).about("permissions");
  expect(warnings.map(({ severity }) => severity)).toEqual(["warning", "warning", "warning"]);
  for (const named of ["pricing:GetProducts", "ec2:DescribeSpotPriceHistory", "cloudbilling.googleapis.com"])
    expect(JSON.stringify(warnings)).toContain(named);
});

test("finds a second autoscaler and a second handler, and says so in words too", async () => {
  const running = (image, ...args) => ({ spec: { containers: [{ name: "main", image, args }] } });
  await sandbox.apply(
    deployment("scaler", running("registry.example/cluster-autoscaler:v1", "--cloud-provider=aws")),
    daemonSet("handler", running("registry.example/aws-node-termination-handler:v1")),
  );
  await waitFor(
    async () =>
      (await kube.get(DAEMON_SETS, { name: "handler", namespace: "default" })).status.desiredNumberScheduled >
      0,
  );
  const { code, stdout } = await sandbox.nodetide(["doctor"], { env: AS_DOCTOR });
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /error Deployment default\/scaler \(second-autoscaler\)\n.*healthy, vms.*\n {2}Fix: /,
  );
  expect(stdout).toMatch(/error DaemonSet default\/handler \(second-handler\)/);
});

test("names the value that gives a missing right, and accepts a handler that it does not rival", async () => {
  await installChart(sandbox, exampleValues("tags-only"));
  await authoriserSays("no", "nodetide-controller", "list", "pods");
  await authoriserSays("no", "nodetide-controller", "create", "secrets");
  const { said } = await doctor();
  expect(said("rbac")).toEqual(
    matching(
      /create pods\/eviction.*controller.nodeGroups=all/,
      /list pods.*sizing/,
      /patch pods.*controller.startBeforeEvict=true/,
      /create secrets.*controller.bootstrapTokens=true/,
    ),
  );
  expect(said("second-handler")).toEqual([]);
});

test("knows nodetide under the termination handler's chart, and asks no more than the handler's role", async () => {
  await grantHandlerRights(sandbox, aws);
  await authoriserSays("yes", HANDLER, "patch", "nodes");
  const env = [{ name: "ENABLE_SQS_TERMINATION_DRAINING", value: "false" }];
  const spec = {
    serviceAccountName: HANDLER,
    containers: [{ name: "main", image: "registry.example/nodetide", env }],
  };
  await sandbox.apply(daemonSet(HANDLER, { namespace: NAMESPACE, spec }));
  const { findings, about } = await doctor();
  expect(findings).toContainEqual(
    expect.objectContaining({ check: "rbac", severity: "ok", subject: expect.stringContaining(HANDLER) }),
  );
  expect(about("second-handler").map(({ subject }) => subject)).toEqual(["DaemonSet default/handler"]);
});

test("finds a CRD that is out of date, and cloud credentials that are missing or lack a permission", async () => {
  const old = nodeGroupCrd();
  delete old.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.paused;
  await sandbox.apply(old);
  aws.settings.policies.weak = [iamPolicy("discovery")];
  gcp.settings.permissions = { weak: [] };
  const [weak, none] = await Promise.all([
    doctor(sandbox.cloudEnv("weak")),
    doctor({ AWS_ACCESS_KEY_ID: "", AWS_SECRET_ACCESS_KEY: "" }),
  ]);
  expect(weak.said("crd")).toEqual(matching(/lacks spec.paused.*kubectl apply/));
  expect(weak.said("permissions")).toEqual(
    expect.arrayContaining(matching(/ec2:DescribeLaunchTemplateVersions/, /compute.instances.list/)),
  );
  expect(none.said("credentials")).toEqual(matching(/No AWS credentials/));
});

test("with few rights of its own, says what it could not check", async () => {
  const token = await sandbox.serviceAccountToken(NAMESPACE, "nodetide-controller");
  const { about, said } = await doctor({ KUBECONFIG: sandbox.controlPlane.writeKubeconfig("weak", token) });
  expect([...about("install"), ...about("crd")].map(({ severity }) => severity)).toEqual([
    "skipped",
    "skipped",
  ]);
  expect(said("rbac")).toEqual(
    expect.arrayContaining(matching(/your kubeconfig's user: May not .*pods\/eviction/)),
  );
});
