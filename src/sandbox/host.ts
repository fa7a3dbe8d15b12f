import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import { NODES } from "../kube/resources.ts";
import { WorkQueue } from "../kube/work-queue.ts";
import { childController } from "../runtime/signals.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import type { Cluster } from "./cluster.ts";
import type { Kubelet, Quirks } from "./kubelet/kubelet.ts";
import type { MachineHost, MachineSpec, NodeControl, PowerOff } from "./machine.ts";
import { nodeControl } from "./node-control.ts";
import type { Service } from "./service.ts";

export interface HostedMachine {
  spec: MachineSpec;
  state: "running" | PowerOff["state"];
  kubelet?: Kubelet;
  agent?: Service;
}

/** A machine that lost power under workload pods. */
export interface UndrainedMachine extends PowerOff {
  id: string;
  nodeName: string;
  pods: string[];
}

interface HostOptions {
  /** Undefined where the machine is to have no agent. */
  agentFor(machine: MachineSpec): Service | undefined;
  /** The cloud identities of nodetide's own processes. */
  nodetideCallers: readonly string[];
}

const GATE_POLL_MS = 100;

/** Runs a kubelet and an agent on each machine that the clouds power on. */
export class Host implements MachineHost {
  /** Each machine that nodetide had stopped under pods that it should have drained, as a sentence. */
  readonly violations: string[] = [];
  /** Every one, whoever was the cause. */
  readonly undrained: UndrainedMachine[] = [];
  readonly nodes: NodeControl;
  /** Asked at each boot. */
  quirks: (machine: MachineSpec) => Quirks = () => ({});
  /** When a stand-in cloud-controller-manager deletes a terminated machine's Node. Undefined: never. */
  deleteNodeAfterSeconds: number | undefined = 3;
  readonly #cluster: Cluster;
  readonly #options: HostOptions;
  readonly #machines = new Map<string, HostedMachine>();
  readonly #power = new Map<string, AbortController>();
  readonly #orphanedNodes: WorkQueue;

  constructor(cluster: Cluster, options: HostOptions) {
    this.#cluster = cluster;
    this.#options = options;
    this.nodes = nodeControl(cluster, (id) => {
      const machine = this.#machines.get(id);
      return machine?.state === "running" ? machine.spec.nodeName : undefined;
    });
    const { log, signal } = cluster;
    const work = (name: string): Promise<undefined> => this.#deleteIfOrphaned(name);
    this.#orphanedNodes = new WorkQueue({ name: "Deleting Node", log, signal, concurrency: 4, work });
  }

  /** Those that have booted and are not terminated. */
  machines(): HostedMachine[] {
    return [...this.#machines.values()];
  }

  find(nodeNameOrId: string): HostedMachine | undefined {
    return (
      this.#machines.get(nodeNameOrId) ??
      this.machines().findLast(({ spec }) => spec.nodeName === nodeNameOrId)
    );
  }

  powerOn(spec: MachineSpec): void {
    const machine = this.#machines.get(spec.id) ?? { spec, state: "stopped" };
    if (machine.state === "running") this.#halt(machine, "stopped");
    Object.assign(machine, { spec, state: "running" });
    const power = childController(this.#cluster.signal);
    this.#machines.set(spec.id, machine);
    this.#power.set(spec.id, power);
    void this.#boot(machine, power.signal);
  }

  powerOff(id: string, how: PowerOff): void {
    const { state, cause, caller = "" } = how;
    const machine = this.#machines.get(id);
    if (!machine) return;
    const { nodeName } = machine.spec;
    const pods = machine.state === "running" ? (machine.kubelet?.runningPods().filter(isWorkload) ?? []) : [];
    if (pods.length > 0) this.undrained.push({ ...how, id, nodeName, pods: pods.map(keyOf) });
    if (pods.length > 0 && cause === "request" && this.#options.nodetideCallers.includes(caller)) {
      const violation = `${nodeName} was ${state} at the request of ${caller} while it ran ${pods.map(keyOf).join(", ")}.`;
      this.violations.push(violation);
      this.#cluster.log.error(violation);
    }
    this.#halt(machine, state);
    if (state !== "terminated") return;
    this.#machines.delete(id);
    if (this.deleteNodeAfterSeconds !== undefined) {
      this.#orphanedNodes.add(nodeName, this.deleteNodeAfterSeconds * SECOND);
    }
  }

  async #boot(machine: HostedMachine, power: AbortSignal): Promise<void> {
    const { spec } = machine;
    if (spec.neverJoins) return;
    machine.kubelet?.resume();
    while (!machine.kubelet && !power.aborted) {
      if (spec.mayStartKubelet()) machine.kubelet = this.#cluster.startKubelet(spec, this.quirks(spec));
      else await sleep(GATE_POLL_MS, power);
    }
    // The agent is a DaemonSet's pod, so it starts only once there is a Node.
    await machine.kubelet?.joined;
    if (power.aborted) return;
    machine.agent = this.#options.agentFor(spec);
    await machine.agent?.start();
  }

  #halt(machine: HostedMachine, state: PowerOff["state"]): void {
    this.#power.get(machine.spec.id)?.abort();
    this.#power.delete(machine.spec.id);
    void machine.agent?.kill();
    if (state === "hibernated") machine.kubelet?.pause();
    else {
      machine.kubelet?.stop();
      machine.kubelet = undefined;
    }
    Object.assign(machine, { state, agent: undefined });
  }

  async #deleteIfOrphaned(name: string): Promise<undefined> {
    const { kube, signal } = this.#cluster;
    const node = await kube.get(NODES, name, { signal });
    // A new machine may have taken the name, and the Node with it.
    if (!node || this.find(name)) return;
    const { uid, resourceVersion } = node.metadata;
    await kube.delete(NODES, name, { preconditions: { uid, resourceVersion }, signal });
  }
}
