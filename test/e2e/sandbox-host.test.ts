import { expect, test } from "vitest";
import { NODES } from "../../src/kube/resources.ts";
import { handMadeMachine } from "../support/cluster.ts";
import { startMoto } from "../support/moto.ts";
import { isRunning } from "../support/processes.ts";
import { budget, CONTROLLER, daemonSet, pod, useSandbox, waitFor } from "../support/sandbox.ts";

const sandbox = await useSandbox({ controller: false, agents: false });
const { host, kube } = sandbox;
host.deleteNodeAfterSeconds = 0.2;

async function boot(overrides = {}) {
  const machine = handMadeMachine(overrides);
  host.powerOn(machine);
  await sandbox.readyNode(machine.nodeName);
  return machine;
}

const bootIdOf = async ({ nodeName }) => (await kube.get(NODES, nodeName)).status.nodeInfo.bootID;
const off = ({ id }, state, how = {}) => host.powerOff(id, { state, cause: "cloud", ...how });

test("a gated machine joins only once its gate opens", async () => {
  let asked = 0;
  let open = false;
  const machine = handMadeMachine({ mayStartKubelet: () => ++asked > 0 && open });
  host.powerOn(machine);
  await waitFor(() => asked > 3);
  expect(await kube.get(NODES, machine.nodeName)).toBeUndefined();
  open = true;
  await sandbox.readyNode(machine.nodeName);
});

test("a hibernated machine resumes with its kubelet, and a stopped one boots anew", async () => {
  const machine = await boot();
  const { kubelet } = host.find(machine.id);
  const bootId = await bootIdOf(machine);
  off(machine, "hibernated");
  host.powerOn(machine);
  expect(host.find(machine.id).kubelet).toBe(kubelet);
  off(machine, "stopped");
  host.powerOn(machine);
  await waitFor(async () => (await bootIdOf(machine)) !== bootId);
});

test("only the Node of a machine that is gone for good is deleted", async () => {
  const [stopped, reborn, terminated] = await Promise.all([boot(), boot(), boot()]);
  const { uid } = (await kube.get(NODES, reborn.nodeName)).metadata;
  off(stopped, "stopped");
  off(reborn, "terminated");
  host.powerOn(handMadeMachine({ nodeName: reborn.nodeName }));
  off(terminated, "terminated");
  await waitFor(async () => !(await kube.get(NODES, terminated.nodeName)));
  expect(await kube.get(NODES, stopped.nodeName)).toBeDefined();
  expect((await kube.get(NODES, reborn.nodeName)).metadata.uid).toBe(uid);
});

test("an agent runs with its machine as in a pod, returns after a crash, and dies at power-off", async () => {
  const launches = [];
  sandbox.setAgents((launch) => {
    launches.push(launch);
    return launch;
  });
  const [{ name, id }] = await sandbox.addGroup("with-agent");
  await waitFor(() => launches.length > 0);
  sandbox.setAgents(false);
  const { agent, spec } = host.find(id);
  expect(launches[0].env).toMatchObject({ NODE_NAME: name, INSTANCE_METADATA_URL: spec.metadataUrl });
  expect(launches[0].env).not.toHaveProperty("KUBECONFIG");

  const first = await waitFor(() => agent.pid);
  agent.signal("SIGKILL");
  const second = await waitFor(() => agent.pid !== first && (agent.pid ?? false));
  await sandbox.ec2.terminateInstances({ InstanceIds: [id] });
  await waitFor(() => !host.find(id) && !isRunning(second));
});

test("stopping a busy machine is on record, and a violation only when nodetide asked for it", async () => {
  const cases = [
    { name: "busy", how: { cause: "request", caller: CONTROLLER } },
    { name: "by-user", how: { cause: "request", caller: "user" } },
    { name: "reclaimed", how: { cause: "cloud" } },
  ];
  const machines = await Promise.all(cases.map(({ name }) => boot({ nodeName: name })));
  const idle = await boot({ labels: { logs: "yes" } });
  await sandbox.apply(...cases.map(({ name }) => pod(name, { nodeName: name })));
  await sandbox.apply(daemonSet("logs", { nodeSelector: { logs: "yes" } }));
  for (const app of ["logs", ...cases.map(({ name }) => name)]) await sandbox.readyPods(app, 1);

  for (const [index, machine] of machines.entries()) off(machine, "stopped", cases[index].how);
  off(idle, "stopped", cases[0].how);
  off(machines[1], "terminated", cases[0].how);
  expect(host.violations.splice(0)).toEqual([
    "busy was stopped at the request of nodetide-controller while it ran default/busy.",
  ]);
  expect(host.undrained.splice(0)).toMatchObject(
    cases.map(({ name, how }) => ({ ...how, nodeName: name, pods: [`default/${name}`] })),
  );
});

test("EKS cordons the Node of a terminated machine, and holds it until a budget lets its pod go", async () => {
  const named = { clusterName: "sandbox", nodegroupName: "web" };
  const scalingConfig = { minSize: 0, desiredSize: 1 };
  await sandbox.eks.createNodegroup({ ...named, nodeRole: "role", subnets: ["subnet-a"], scalingConfig });
  await sandbox.apply(
    pod("web", { nodeSelector: { "eks.amazonaws.com/nodegroup": "web" } }),
    budget("web", { minAvailable: 1 }),
  );
  const [
    {
      spec: { nodeName },
    },
  ] = await sandbox.readyPods("web", 1);
  const { id } = host.find(nodeName).spec;
  await sandbox.eks.deleteNodegroup(named);
  await waitFor(async () => (await kube.get(NODES, nodeName)).spec.unschedulable);
  expect(await host.nodes.evictAll(id)).toBe(false);
  await sandbox.readyPods("web", 1);
  expect(sandbox.aws.instances().find((one) => one.id === id).openHooks).toEqual(["Terminate-LC-Hook"]);
  await sandbox.kubectl("delete", "pdb", "web");
  await waitFor(() => !host.find(id));
  expect(host.undrained).toEqual([]);
});

test("the control endpoint adds and removes load, for those who know its secret", async () => {
  const post = async (url, body) => {
    const response = await fetch(url, { method: "POST", body });
    return `${response.status} ${(await response.json()).message}`;
  };
  const { controlUrl } = sandbox;
  expect(await post(new URL("/load/add", controlUrl))).toMatch(/^404/);
  expect(await post(`${controlUrl}/load/add`)).toMatch(/^200 .* 4 pods/);
  expect(await sandbox.kubectl("get", "deployment", "load", "-o", "jsonpath={.spec.replicas}")).toBe("4");
  expect(await post(`${controlUrl}/load/remove`)).toMatch(/^200 .* 0 pods/);
  expect(await post(`${controlUrl}/interrupt`, '{"node":"a","kind":"meteor"}')).toMatch(
    /^400 "kind" must be/,
  );
  expect(await post(`${controlUrl}/interrupt`, "not json")).toMatch(/^400/);
});

test("moto accepts the calls that make the sample groups", async (context) => {
  const moto = await startMoto(context);
  context.onTestFinished(moto.close);
  await moto.createGroup("workers", { size: 2, hookSeconds: 60, tags: { team: "a" } });
  expect(await moto.describeGroup("workers")).toMatchObject({ Instances: [{}, {}], Tags: [{ Key: "team" }] });
});
