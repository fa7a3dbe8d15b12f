import { type SimulatedAws, startAws } from "./aws/cloud.ts";
import { type Cluster, type ClusterOptions, startCluster } from "./cluster.ts";
import { type ControlEndpoint, serveControl } from "./control.ts";
import { type Env, isolation, launchInPod, type PodProcess } from "./environment.ts";
import { type SimulatedGcp, startGcp } from "./gcp/cloud.ts";
import { Host } from "./host.ts";
import { changeLoad } from "./load.ts";
import type { CloudOptions, InterruptionKind, MachineSpec } from "./machine.ts";
import { freePort } from "./ports.ts";
import { Service } from "./service.ts";

/** The name of each process's cluster user, and its access key id and bearer token in the clouds. */
export const AGENT = "nodetide-agent";
export const CONTROLLER = "nodetide-controller";

/** Given the process as the sandbox would start it, returns the one to start. Asked at each start. */
export type AgentLaunch = (pod: PodProcess, machine: MachineSpec) => PodProcess | Promise<PodProcess>;
export type ControllerLaunch = (pod: PodProcess) => PodProcess | Promise<PodProcess>;

/** The agent as the chart installs it beside a controller. */
export const onlyMarking = (pod: PodProcess): PodProcess => ({
  ...pod,
  env: { ...pod.env, NODETIDE_MARK_ONLY: "true", NODETIDE_EVICT_BY_TAINT: "true" },
});

export interface SandboxOptions extends ClusterOptions, Omit<CloudOptions, "host"> {
  /** The path of nodetide's own JavaScript file. */
  program: string;
  agents: boolean | AgentLaunch;
}

/** A cluster, both clouds, and nodetide between them. */
export class Sandbox {
  readonly cluster: Cluster;
  readonly program: string;
  readonly host: Host;
  /** Holds for machines that boot from now on. */
  agents: boolean | AgentLaunch;
  aws!: SimulatedAws;
  gcp!: SimulatedGcp;
  control!: ControlEndpoint;
  readonly #isolation: Env;

  static async start({ program, agents, ...options }: SandboxOptions): Promise<Sandbox> {
    const sandbox = new Sandbox(await startCluster({ crd: true, ...options }), program, agents);
    const { bootSeconds, resumeSeconds, seed, clock } = options;
    const cloud = { host: sandbox.host, bootSeconds, resumeSeconds, seed, clock };
    sandbox.aws = await startAws(cloud);
    sandbox.gcp = await startGcp(cloud);
    sandbox.control = await serveControl({
      interrupt: (node, kind) => sandbox.interrupt(node, kind),
      changeLoad: (direction) => changeLoad(sandbox.cluster.kube, direction),
    });
    return sandbox;
  }

  private constructor(cluster: Cluster, program: string, agents: boolean | AgentLaunch) {
    this.cluster = cluster;
    this.program = program;
    this.agents = agents;
    this.#isolation = isolation(cluster);
    const agentFor = (machine: MachineSpec): Service | undefined => this.#agentFor(machine);
    this.host = new Host(cluster, { agentFor, nodetideCallers: [AGENT, CONTROLLER] });
  }

  /** Points every client at the simulated clouds, which record its calls under `caller`. */
  cloudEnv(caller = "user"): Env {
    return { ...this.#isolation, ...this.aws.env, AWS_ACCESS_KEY_ID: caller, ...this.gcp.envFor(caller) };
  }

  /** Starts a controller that is started again whenever it ends, unless by `kill`. */
  async startController(
    launch: ControllerLaunch = (pod) => pod,
    name = "controller",
  ): Promise<Service & { dashboard: string }> {
    const address = `127.0.0.1:${await freePort()}`;
    const env = {
      ...this.cloudEnv(CONTROLLER),
      NODETIDE_CLUSTER_NAME: "sandbox",
      NODETIDE_LEADER_ELECT: "false",
      NODETIDE_DELETE_BLOCKED_PODS: "true",
      NODETIDE_DASHBOARD_ADDRESS: address,
      NODETIDE_SANDBOX_URL: this.control.url,
    };
    const service = this.#service(name, () => launch(this.#pod(CONTROLLER, "controller", env)));
    return Object.assign(await service.start(), { dashboard: `http://${address}` });
  }

  /** Returns a sentence that says what will now happen. Without `kind`, the cloud takes the machine back. */
  interrupt(node: string, kind?: InterruptionKind): string {
    const { spec } = this.host.find(node) ?? {};
    if (!spec) {
      const names = this.host.machines().map((machine) => machine.spec.nodeName);
      throw new Error(
        `No machine is called "${node}". The sandbox has: ${names.slice(0, 20).join(", ") || "none"}.`,
      );
    }
    return this[spec.cloud].interrupt(spec.id, kind ?? (spec.cloud === "aws" ? "spot" : "preempt"));
  }

  async close(): Promise<void> {
    await this.cluster.close();
    await Promise.all([this.aws.close(), this.gcp.close(), this.control.close()]);
  }

  #agentFor(machine: MachineSpec): Service | undefined {
    const { agents } = this;
    if (!agents) return undefined;
    const env: Env = {
      ...this.cloudEnv(AGENT),
      NODE_NAME: machine.nodeName,
      NODETIDE_DELETE_BLOCKED_PODS: "true",
    };
    // As on a real machine, one address serves both, and only its own cloud's paths are answered there.
    env.INSTANCE_METADATA_URL = machine.metadataUrl;
    env.GCE_METADATA_HOST = new URL(machine.metadataUrl).host;
    const pod = (): PodProcess => this.#pod(AGENT, "agent", env);
    return this.#service(`agent-${machine.nodeName}`, () =>
      agents === true ? pod() : agents(pod(), machine),
    );
  }

  #pod(user: typeof AGENT | typeof CONTROLLER, command: string, env: Env): PodProcess {
    const token = this.cluster.controlPlane.tokens[user];
    return { args: [command], env: { ...env }, token, namespace: "kube-system" };
  }

  #service(name: string, pod: () => PodProcess | Promise<PodProcess>): Service {
    return new Service(this.cluster.workspace, {
      name,
      keepAlive: true,
      // The isolation lies under whatever a caller makes of the environment.
      launch: async () => {
        const { env, ...rest } = await pod();
        const isolated = { ...this.#isolation, ...env };
        // The controller reads no metadata service, and warns of the agent's setting.
        const isIdle = isolated.INSTANCE_METADATA_URL === this.#isolation.INSTANCE_METADATA_URL;
        if (rest.args[0] === "controller" && isIdle) isolated.INSTANCE_METADATA_URL = "";
        return launchInPod(this.cluster, this.program, name, { ...rest, env: isolated });
      },
    });
  }
}
