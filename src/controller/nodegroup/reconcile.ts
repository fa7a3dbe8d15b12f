import { CONDITIONS } from "../../api/conditions.ts";
import { FINALIZER } from "../../api/marks.ts";
import {
  isManaged,
  isSized,
  isWindingDown,
  type Join,
  type NodeGroup,
  type NodeGroupStatus,
} from "../../api/node-group.ts";
import { type Brake, brakeOn } from "../../disruption/group-health.ts";
import { sizeInMachines } from "../../ledger/units.ts";
import type { CloudGroup } from "../../inventory/cloud-group.ts";
import { isConflict } from "../../kube/errors.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import { TerminalError } from "../../runtime/errors.ts";
import { SECOND } from "../../runtime/time.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { rivalFor } from "./claim.ts";
import { conditionsFor, type Condition, conditionOf, conditionTrue, conditionFalse } from "./conditions.ts";
import { type Drains, withdrawStaleDrains } from "../nodes/drains.ts";
import type { Provider } from "../../providers/provider.ts";
import { followHandOvers } from "../nodes/hand-overs.ts";
import { matching, removability, stability, usability } from "./health.ts";
import { sweepNodes } from "../nodes/node-sweep.ts";
import { keepNodesMarked, unmarkDetached, unmarkNodes, warnOfOpenPool } from "../nodes/node-upkeep.ts";
import { observe, withoutRestoredStatus } from "./observe.ts";
import { type GroupTimings, Pass } from "./pass.ts";
import { decideSize, followLedger, launchFinding, sizeFinding } from "./sizing.ts";
import { NO_READING, summarise } from "./summary.ts";
import { templatesFor } from "./templates.ts";

export interface RoundOptions {
  term: LeaderContext;
  driver: Provider;
  drains: Drains;
  timings: GroupTimings;
  onJoin(join: Join): void;
}

const NO_MACHINES: CloudGroup = { name: "", machines: [], zones: [], shapeKey: "" };

const NOT_SIZED = {
  ledger: undefined,
  templates: undefined,
  samples: undefined,
  shapeKey: undefined,
  unneeded: undefined,
};

/** The order of work in one pass over one group. */
export class Round {
  /** The first failure that a retry may mend. The rest of the round goes ahead. */
  error: unknown;
  readonly #options: RoundOptions;
  readonly #findings = new Map<string, Condition>();

  constructor(options: RoundOptions) {
    this.#options = options;
  }

  /** Undefined where the group could not be read. */
  async run(known: NodeGroup): Promise<Pass | undefined> {
    const { term, timings } = this.#options;
    const readAt = term.clock.now();
    const cloud = await this.#claim(known);
    // The reading took a while, and the ledger may have moved meanwhile.
    const latest = term.records.get(known.metadata.name);
    if (!cloud || latest?.metadata.uid !== known.metadata.uid) return undefined;
    const group = await withoutRestoredStatus(
      term,
      await this.#setFinalizer(latest, isManaged(latest) || undefined),
    );
    const { machines, joins, notInCluster } = observe(term, group, cloud, timings.joinMs);
    const pass = new Pass(term, { group, cloud, readAt, tracked: machines, timings });
    const mayHaveVms = [machines, group.status?.ledger?.gcp?.launches, cloud.unreadZones].some(
      (list) => list?.length,
    );
    if (group.metadata.deletionTimestamp && !(isWindingDown(group) && mayHaveVms))
      await this.#letGo(pass, notInCluster);
    else if (notInCluster) await this.#leaveAlone(pass, notInCluster);
    else await this.#tend(pass, joins);
    return pass;
  }

  /** Reads the cloud group, unless it is missing or belongs to another NodeGroup. */
  async #claim(group: NodeGroup): Promise<CloudGroup | undefined> {
    const { term, driver } = this.#options;
    const deleting = group.metadata.deletionTimestamp !== undefined;
    let cloud: CloudGroup | undefined;
    await this.#attempt(CONDITIONS.found, async () => {
      if (term.noLease && isManaged(group)) throw new TerminalError("NoLease", term.noLease);
      const read = await driver.read(group, term.signal);
      const rival = rivalFor(group, read.name, term.records.list())?.metadata.name;
      if (rival) {
        const message = `NodeGroup ${rival} already has "${read.name}", so this one does nothing. Delete one of the two.`;
        throw new TerminalError("Conflict", message);
      }
      cloud = read;
      return conditionTrue("Found", `The cloud group is "${read.name}".`);
    });
    const { reason } = this.#findings.get(CONDITIONS.found) ?? {};
    if (cloud) return cloud;
    if (deleting && (reason === "NotFound" || reason === "Conflict")) return NO_MACHINES;
    await term.records.amend(group, (latest) => ({
      observedGeneration: group.metadata.generation,
      conditions: conditionsFor(latest, this.#findings, term.clock.now()),
      ...(reason === "NotFound" && NO_READING),
      ...(reason === "Conflict" && { cloudGroup: undefined, ledger: undefined }),
    }));
    return undefined;
  }

  async #tend(pass: Pass, joins: Join[]): Promise<void> {
    const { driver } = this.#options;
    const { generation } = pass.group.metadata;
    const brake = isManaged(pass.group) ? brakeOn(pass.machines) : undefined;
    if (!isSized(pass.group)) await this.#record(pass, joins, NOT_SIZED);
    else if (!(await this.#size(pass, joins, brake))) return pass.againIn(SECOND / 2);

    if (isManaged(pass.group)) {
      this.#findings.set(CONDITIONS.stable, stability(brake));
      this.#findings.set(CONDITIONS.matched, matching(pass));
    }
    await this.#attempt(CONDITIONS.nodes, () => this.#keepNodes(pass, brake));
    for (const step of driver.steps) await this.#attempt(step.condition, () => step.run(pass));
    // Last, so that `Ready` names a cause before it names this effect.
    if (isManaged(pass.group)) this.#findings.set(CONDITIONS.usable, usability(pass));
    await this.#saveConditions(pass, generation);
    if (!isManaged(pass.group) && !pass.status.held) await this.#setFinalizer(pass.group, false);
  }

  async #leaveAlone(pass: Pass, why: string): Promise<void> {
    const { generation } = pass.group.metadata;
    this.#findings.set(CONDITIONS.found, conditionFalse("NotInCluster", why));
    await this.#record(pass, [], NOT_SIZED);
    await this.#saveConditions(pass, generation);
  }

  async #saveConditions(pass: Pass, generation: number | undefined): Promise<void> {
    await pass.amend((latest) => ({
      observedGeneration: generation,
      conditions: conditionsFor(
        { ...latest, metadata: { ...latest.metadata, generation } },
        this.#findings,
        pass.now,
      ),
    }));
  }

  async #record(pass: Pass, joins: Join[], fields: NodeGroupStatus): Promise<void> {
    const { ledger } = fields;
    const targetSize = ledger?.target ?? (pass.cloud.size && sizeInMachines(pass.cloud).desired);
    await pass.save({ ...summarise(pass, pass.machinesUnder(ledger), joins), ...fields, targetSize });
    joins.forEach(this.#options.onJoin);
  }

  /** Decides, records, and only then acts. False where the reading of the cloud is stale. */
  async #size(pass: Pass, joins: Join[], brake: Brake | undefined): Promise<boolean> {
    const { driver } = this.#options;
    const decision = await this.#guarded(CONDITIONS.sized, () => decideSize(pass, driver, { joins, brake }));
    if (!decision && !this.#findings.has(CONDITIONS.sized)) return false;
    const templates = await this.#guarded(CONDITIONS.sized, () => templatesFor(pass, driver));
    await this.#record(pass, joins, { ...templates, ledger: decision?.ledger ?? pass.status.ledger });
    if (!decision) return true;
    for (const { reason, message, warning } of decision.news) pass.tell(reason, message, warning);
    await this.#attempt(CONDITIONS.sized, async () => {
      if (brake?.kind === "vanished") return undefined;
      await followLedger(pass, driver, this.#options.drains);
      return sizeFinding(pass, decision.stuck);
    });
    this.#findings.set(CONDITIONS.launches, launchFinding(pass));
    this.#findings.set(CONDITIONS.removals, removability(pass, decision.overdue));
    return true;
  }

  async #keepNodes(pass: Pass, brake: Brake | undefined): Promise<Condition> {
    await keepNodesMarked(pass);
    await withdrawStaleDrains(pass);
    await followHandOvers(pass);
    if (isManaged(pass.group) && brake?.kind !== "vanished") {
      await unmarkDetached(pass, await sweepNodes(pass, this.#options.driver));
    }
    return conditionTrue("InStep", "The Nodes match the machines.");
  }

  async #letGo(pass: Pass, notInCluster: string | undefined): Promise<void> {
    // What is set on another cluster's group may be the work of that cluster's nodetide.
    if (pass.cloud !== NO_MACHINES && (!notInCluster || pass.status.held)) {
      await this.#options.driver.release(pass);
      if (pass.status.held) return pass.againIn(SECOND);
    }
    await withdrawStaleDrains(pass, true);
    await followHandOvers(pass, true);
    await unmarkNodes(pass, pass.machines);
    warnOfOpenPool(pass);
    if (!pass.hasWorkLeft) await this.#setFinalizer(pass.group, false);
  }

  /** Undefined leaves it as it is. */
  async #setFinalizer(group: NodeGroup, wanted: boolean | undefined): Promise<NodeGroup> {
    const { kube, cache, dryRun } = this.#options.term;
    const { name, finalizers = [], resourceVersion, deletionTimestamp } = group.metadata;
    const unchanged = wanted === undefined || wanted === finalizers.includes(FINALIZER);
    if (unchanged || dryRun || (wanted && deletionTimestamp)) return group;
    const next = wanted ? [...finalizers, FINALIZER] : finalizers.filter((one) => one !== FINALIZER);
    const patched = await kube.patch(NODE_GROUPS, name, { metadata: { resourceVersion, finalizers: next } });
    cache.groups.observe(patched);
    return patched;
  }

  /** Makes a failure the condition's problem. Only a conflict ends the round, which then starts again. */
  async #guarded<T>(condition: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (isConflict(error) || this.#options.term.signal.aborted) throw error;
      this.#findings.set(condition, conditionOf(error));
      this.error ??= error;
      return undefined;
    }
  }

  async #attempt(condition: string, work: () => Promise<Condition | undefined>): Promise<void> {
    const finding = await this.#guarded(condition, work);
    if (finding && !this.#findings.has(condition)) this.#findings.set(condition, finding);
  }
}
