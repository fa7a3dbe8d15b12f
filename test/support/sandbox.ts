import { afterEach, expect } from "vitest";
import type { GroupOptions } from "../../src/sandbox/auto-scaling-groups.ts";
import {
  type AgentLaunch,
  CONTROLLER,
  type ControllerLaunch,
  Sandbox,
  type SandboxOptions,
} from "../../src/sandbox/sandbox.ts";
import { awsClients } from "./aws.ts";
import { clusterHarness, PROGRAM, tieToTests, waitFor } from "./cluster.ts";
import { leastPrivilege } from "./least-privilege.ts";
import { outsideTool } from "./tools.ts";

export { DRAIN_HOOK } from "../../src/sandbox/auto-scaling-groups.ts";
export { AGENT, CONTROLLER } from "../../src/sandbox/sandbox.ts";
export {
  budget,
  daemonSet,
  deployment,
  isReady,
  nodeGroup,
  pod,
  retry,
  untilPasses,
  waitFor,
} from "./cluster.ts";

interface Options extends Partial<SandboxOptions> {
  controller?: boolean | ControllerLaunch;
  /** Runs nodetide with the chart's service accounts and settings, and not as an administrator. */
  chart?: boolean;
}

/** A launch with these variables added: `agents: withEnv({ NODETIDE_LOG_LEVEL: "debug" })`. */
export const withEnv =
  (env: Record<string, string>): ControllerLaunch =>
  (pod) => ({ ...pod, env: { ...pod.env, ...env } });

/** An empty sandbox in this process, with agents and a controller unless told otherwise. The caller closes it. */
export async function startSandbox({ controller = true, chart = false, ...options }: Options = {}) {
  const sandbox = await Sandbox.start({
    program: PROGRAM,
    agents: true,
    bootSeconds: 0.5,
    resumeSeconds: 0.2,
    ...options,
  });
  const { host } = sandbox;
  const cluster = clusterHarness(sandbox.cluster, sandbox.cloudEnv(), sandbox.cloudEnv(CONTROLLER));
  const clients = awsClients(sandbox.cloudEnv());
  const rights = chart ? await leastPrivilege(sandbox, cluster) : undefined;
  const charted: ControllerLaunch = (pod) => rights?.asCharted(pod) ?? pod;

  const startController = (launch: ControllerLaunch = (pod) => pod, name?: string) =>
    sandbox.startController(async (pod) => launch(await charted(pod)), name);

  /** For machines that boot from now on. */
  function setAgents(agents: boolean | AgentLaunch) {
    const launch: AgentLaunch = typeof agents === "function" ? agents : (pod) => pod;
    sandbox.agents = agents && (async (pod, machine) => launch(await charted(pod), machine));
  }
  setAgents(sandbox.agents);

  /** Waits until a group has exactly `count` machines in service, each with a Ready Node. */
  async function groupNodes(name: string, count: number) {
    const machines = await waitFor(async () => {
      const { Instances } = await clients.describeGroup(name);
      const inService = Instances.filter(({ LifecycleState }) => LifecycleState === "InService");
      if (inService.length !== count)
        throw new Error(`${name} has ${inService.length} in service, not ${count}`);
      const booted = inService.map(({ InstanceId }) => host.find(InstanceId));
      return booted.every((machine) => machine?.kubelet) && booted;
    });
    return Promise.all(
      machines.map(async ({ spec }) => ({
        name: spec.nodeName,
        id: spec.id,
        node: await cluster.readyNode(spec.nodeName),
      })),
    );
  }

  return {
    ...cluster,
    ...clients,
    host,
    aws: sandbox.aws,
    gcp: sandbox.gcp,
    controlUrl: sandbox.control.url,
    controller: controller ? await startController(controller === true ? undefined : controller) : undefined,
    startController,
    setAgents,
    startNodetide: ((args, more) =>
      cluster.startNodetide(args, {
        token: rights?.tokens[args[0]],
        ...more,
      })) as typeof cluster.startNodetide,
    oversteps: () => rights?.oversteps() ?? [],
    cloudEnv: sandbox.cloudEnv.bind(sandbox),
    interrupt: sandbox.interrupt.bind(sandbox),
    close: () => sandbox.close(),
    groupNodes,

    /** Creates an Auto Scaling group, and waits for its Nodes. */
    async addGroup(name: string, group: GroupOptions = {}) {
      await clients.createGroup(name, group);
      return groupNodes(name, group.size ?? 1);
    },

    /** Runs the AWS CLI. Call `outsideTool("aws", context)` first, to skip where it cannot be had. */
    awsCli: async (...args: string[]) => cluster.output(await outsideTool("aws"), args),
  };
}

/**
 * One sandbox for a file: `const sandbox = await useSandbox()` at its top.
 * A test fails if nodetide had a machine stopped under a pod that it should have drained, and the file
 * fails if nodetide needed a right that the chart or the published cloud policies do not give.
 */
export async function useSandbox(options?: Options) {
  const sandbox = await startSandbox({ chart: true, ...options });
  const expectNoViolation = () => expect(sandbox.host.violations.splice(0), "undrained machines").toEqual([]);
  afterEach(expectNoViolation);
  async function close() {
    const oversteps = sandbox.oversteps();
    await sandbox.close();
    expectNoViolation();
    expect(oversteps, "rights that nodetide needed and is not given").toEqual([]);
  }
  tieToTests({ ...sandbox, close });
  return sandbox;
}
