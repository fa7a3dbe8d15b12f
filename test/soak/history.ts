import assert from "node:assert/strict";
import { LABELS, TAINTS } from "../../src/api/marks.ts";
import { BUDGETS, NODE_GROUPS, NODES, resource } from "../../src/kube/resources.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { childController } from "../../src/runtime/signals.ts";
import { MINUTE, sleep } from "../../src/runtime/time.ts";
import type { Service } from "../../src/sandbox/service.ts";
import { BIG } from "../support/groups.ts";
import { budget, deployment, eventually, isReady, nodeGroup } from "../support/sandbox.ts";
import { Checker, THEIR_TAINT } from "./checker.ts";
import { FAULTS } from "./faults.ts";
import { type Fleet, fleetOf, type Member } from "./fleets.ts";
import { MAX_SIZE, pick, type Script, type Step } from "./script.ts";
import type { World } from "./world.ts";

const DEPLOYMENTS = resource("apps/v1", "Deployment");
const GUARDED = 2;

/** Also outlasts an API server that is restarting. */
const patiently = <T>(check: () => T | Promise<T>) =>
  eventually(check, { timeoutMs: 3 * MINUTE, intervalMs: 500 });

const isOurs = (key: string) => key.startsWith("nodetide.io/");

/** One group and its workloads, through four stages: begin, suffer, recover, end. */
export class History {
  readonly script: Script;
  readonly checker: Checker;
  /** The steps that found something to act on. */
  readonly happened: string[] = [];
  readonly #world: World;
  readonly #fleet: Fleet;
  readonly #alive = childController();
  readonly #seen = new Set<string>();
  readonly #agents = new Set<string>();
  #load = 1;
  #replicas = 2;

  constructor(world: World, script: Script) {
    this.script = script;
    this.#world = world;
    this.#fleet = fleetOf(world, script);
    this.checker = new Checker(world, script, this.#fleet, this.#alive.signal);
  }

  async begin(): Promise<void> {
    const { name, blocking } = this.script;
    await this.#fleet.create();
    await this.#declare();
    await this.#world.sandbox.apply(
      this.#workload("guarded", GUARDED, "100m"),
      budget(`${name}-guarded`, { maxUnavailable: blocking ? 0 : 1 }),
    );
    await patiently(() => this.#serving("guarded") === GUARDED);
  }

  async suffer(): Promise<void> {
    const underWay: Promise<unknown>[] = [];
    for (const step of this.script.steps) {
      await sleep(step.afterMs);
      for (const { id, nodeName } of this.#fleet.members()) this.#seen.add(id).add(nodeName);
      const done = (FAULTS[step.name]?.(this.#world, step.choice) ?? this.#act(step)).then(
        (hit) => hit && this.happened.push(step.name),
      );
      if (step.name in FAULTS) underWay.push(done);
      else await done;
    }
    await Promise.all(underWay);
  }

  /** Invariant 5: with the faults over, everything comes to agree. */
  async recover(): Promise<void> {
    const { kube } = this.#world.sandbox;
    await patiently(() =>
      kube.delete(BUDGETS, { name: `${this.script.name}-guarded`, namespace: "default" }).then(() => {}),
    );
    for (const { metadata } of this.#world.nodes
      .list()
      .filter((node) => this.checker.cordoned.delete(node.metadata.uid))) {
      // As an operator would: a node that nodetide has begun to drain meanwhile is left to it.
      const uncordon = ({ spec }) =>
        spec.taints?.some(({ key }) => key === TAINTS.retiring)
          ? undefined
          : { spec: { unschedulable: null } };
      await patiently(async () => {
        const node = await kube.update(NODES, metadata.name, uncordon);
        return (
          !node?.spec.unschedulable ||
          !this.#fleet.members().some((one) => one.inService && one.nodeName === metadata.name)
        );
      });
    }
    await patiently(() => this.#assertAgreement()).catch((error) =>
      assert.fail(`invariant 5: ${messageOf(error)}`),
    );
  }

  /** Invariant 5, further: deleting the NodeGroup leaves nothing of ours. */
  async end(): Promise<void> {
    const { kube } = this.#world.sandbox;
    const { name } = this.script;
    const { spec } = await kube.get(NODE_GROUPS, name);
    assert.equal(
      spec.replicas,
      this.script.autoscaled ? undefined : this.#replicas,
      "invariant 4: the spec changed",
    );
    await kube.delete(NODE_GROUPS, name);
    await patiently(async () => {
      assert.equal(await kube.get(NODE_GROUPS, name), undefined, "the NodeGroup is still there");
      assert.deepEqual(this.#nodes(), [], "Nodes are still labelled");
      await this.#fleet.assertReleased();
    }).catch((error) => assert.fail(`invariant 5, after deletion: ${messageOf(error)}`));
  }

  async cleanUp(): Promise<void> {
    const { kube } = this.#world.sandbox;
    const { name } = this.script;
    this.#alive.abort();
    for (const app of ["load", "guarded"])
      await kube.delete(DEPLOYMENTS, { name: `${name}-${app}`, namespace: "default" });
    await kube.delete(NODE_GROUPS, name);
    await this.#fleet.destroy();
  }

  /** For a failure's report. */
  describe(): string {
    const { name } = this.script;
    const { ledger, conditions = [] } = this.#world.groups.get(name)?.status ?? {};
    return [
      JSON.stringify({ ...this.script, steps: this.happened }),
      JSON.stringify({ ledger, problems: conditions.filter(({ status }) => status !== "True") }),
      JSON.stringify(this.#fleet.members()),
      ...this.#nodes().map(({ metadata, spec }) =>
        JSON.stringify([metadata.name, spec, metadata.annotations]),
      ),
      ...this.#world.logsAbout([`group=${name}`, `${name} `, ...this.#seen]).slice(-60),
    ].join("\n");
  }

  #workload(app: string, replicas: number, cpu: string) {
    const { name } = this.script;
    return deployment(`${name}-${app}`, {
      replicas,
      cpu,
      stopSeconds: 1,
      nodeSelector: { [LABELS.nodeGroup]: name },
    });
  }

  #declare(): Promise<void> {
    const { name, autoscaled } = this.script;
    const autoscaling = { minSize: 1, maxSize: MAX_SIZE, scaleDownAfter: "1s" };
    const size = autoscaled ? { autoscaling } : { replicas: this.#replicas };
    const manifests = [
      nodeGroup(name, { ...this.#fleet.spec, ...size }),
      this.#workload("load", this.#load, BIG),
    ];
    return patiently(() => this.#world.sandbox.apply(...manifests));
  }

  #nodes() {
    return this.#world.nodes
      .list()
      .filter(({ metadata }) => metadata.labels?.[LABELS.nodeGroup] === this.script.name);
  }

  #serving(app: string): number {
    const label = `${this.script.name}-${app}`;
    return this.#world.pods
      .list()
      .filter((pod) => pod.metadata.labels?.app === label && isReady(pod) && !pod.metadata.deletionTimestamp)
      .length;
  }

  async #act({ name, choice }: Step): Promise<boolean> {
    if (name === "load") {
      this.#load = Math.floor(choice * (MAX_SIZE + 1));
      this.#replicas = Math.max(1, this.#load);
      await this.#declare();
      return true;
    }
    if (name === "resize") return this.#resize(choice);
    const { host } = this.#world.sandbox;
    const running = this.#fleet.members().filter(({ id, inService }) => inService && host.find(id)?.kubelet);
    const member = pick(
      running.filter(({ nodeName }) => !this.checker.doomed.has(nodeName)),
      choice,
    );
    if (!member) return false;
    if (name === "cordon" || name === "taint") return this.#meddle(name, member).catch(() => false);
    if (name === "rebalance" && this.script.kind === "gcp") return false;
    if (name !== "rebalance") this.checker.doomed.add(member.nodeName);
    if (name === "terminate") await this.#fleet.terminate(member);
    else await this.#interrupt(name, member);
    return true;
  }

  async #resize(choice: number): Promise<boolean> {
    if (!this.#fleet.resize) return false;
    this.checker.resizedAt = performance.now();
    await this.#fleet.resize(1 + Math.floor(choice * MAX_SIZE));
    return true;
  }

  async #meddle(what: "cordon" | "taint", { nodeName }: Member): Promise<boolean> {
    const { kube } = this.#world.sandbox;
    const { metadata, spec } = await kube.get(NODES, nodeName);
    if (spec.unschedulable || spec.taints?.length) return false;
    const change = what === "cordon" ? { unschedulable: true } : { taints: [THEIR_TAINT] };
    await kube.patch(NODES, nodeName, {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: change,
    });
    if (what === "cordon") this.checker.cordoned.add(metadata.uid);
    return true;
  }

  async #interrupt(step: string, member: Member): Promise<void> {
    // An agent on every machine would be too many processes, so one starts only where it has work.
    if (step !== "interruptUnseen" && !this.#agents.has(member.id)) void this.#keepAgent(member);
    this.#world.sandbox.interrupt(member.nodeName, step === "rebalance" ? "rebalance" : undefined);
  }

  async #keepAgent({ id, nodeName }: Member): Promise<void> {
    const { sandbox } = this.#world;
    this.#agents.add(id);
    let agent: Service | undefined;
    while (!this.#alive.signal.aborted && sandbox.host.find(id)) {
      const { state, spec } = sandbox.host.find(id);
      const metadata =
        spec.cloud === "aws"
          ? { INSTANCE_METADATA_URL: spec.metadataUrl }
          : { GCE_METADATA_HOST: new URL(spec.metadataUrl).host };
      const env = {
        ...metadata,
        NODE_NAME: nodeName,
        ENABLE_REBALANCE_DRAINING: "true",
        DELETE_BLOCKED_PODS: "true",
      };
      if (state === "running") agent ??= await sandbox.startNodetide(["agent"], { env });
      else agent = await agent?.kill().then(() => undefined);
      await sleep(100);
    }
    await agent?.kill();
  }

  /** An idle node in an emptier zone then stays, or AWS would replace a busy one to even the zones out. */
  #fullestZonesAreBusy(): boolean {
    const nodes = this.#nodes().filter(({ spec }) => !spec.unschedulable);
    const zoneOf = ({ metadata }) => metadata.labels["topology.kubernetes.io/zone"];
    const companyOf = (node) => nodes.filter((other) => zoneOf(other) === zoneOf(node)).length;
    const most = Math.max(...nodes.map(companyOf));
    const load = this.#world.pods
      .list()
      .filter(({ metadata }) => metadata.labels?.app === `${this.script.name}-load`);
    const isBusy = ({ metadata }) => load.some(({ spec }) => spec.nodeName === metadata.name);
    return nodes.filter((node) => companyOf(node) === most).every(isBusy);
  }

  async #assertAgreement(): Promise<void> {
    const { name, autoscaled, kind } = this.script;
    const members = this.#fleet.members();
    const inService = members
      .filter((one) => one.inService)
      .map(({ nodeName }) => nodeName)
      .sort();
    const { status } = this.#world.groups.get(name);
    assert.deepEqual(
      members.filter((one) => !one.inService && !one.pooled),
      [],
      "machines are in flux",
    );
    assert.deepEqual(
      inService.filter((node) => this.checker.doomed.has(node)),
      [],
      "a doomed machine is still there",
    );
    const sizes = { desired: await this.#fleet.size(), target: status.ledger.target, ready: status.ready };
    const { length } = inService;
    assert.deepEqual(
      sizes,
      { desired: length, target: length, ready: length },
      `${JSON.stringify(sizes)} with ${length} machines`,
    );
    // One pod of the load fills a node, and the guarded pods fit beside it.
    const needed = autoscaled ? Math.max(1, this.#load) : this.#replicas;
    const keptForZones = autoscaled && kind !== "gcp" && length > needed && this.#fullestZonesAreBusy();
    assert.ok(length === needed || keptForZones, `${length} machines for a load of ${this.#load}`);
    assert.deepEqual(
      [status.ledger.removals, status.ledger.aws?.call],
      [[], undefined],
      "the ledger is open",
    );
    assert.deepEqual(
      [this.#serving("load"), this.#serving("guarded")],
      [this.#load, GUARDED],
      "pods are not running",
    );
    if (kind === "spot") await this.#fleet.assertReleased();

    const isParked = ({ spec }) => spec.taints?.some(({ key }) => key === TAINTS.parked);
    const pooled = members.filter((one) => one.pooled).map(({ nodeName }) => nodeName);
    const nodes = this.#nodes().filter((node) => !(isParked(node) && pooled.includes(node.metadata.name)));
    assert.deepEqual(
      nodes.map(({ metadata }) => metadata.name).sort(),
      inService,
      "Nodes and machines differ",
    );
    for (const { metadata, spec } of nodes) {
      const marks = [
        ...(spec.taints ?? []).map(({ key }) => key).filter(isOurs),
        ...(spec.unschedulable ? ["cordon"] : []),
      ];
      assert.deepEqual(
        marks,
        [],
        `${metadata.name} still has ${marks}: ${JSON.stringify(metadata.annotations)}`,
      );
    }
  }
}
