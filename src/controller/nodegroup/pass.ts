import type { Ledger, Removal } from "../../api/ledger.ts";
import type { CloudMachine, NodeGroup, NodeGroupStatus } from "../../api/node-group.ts";
import type { StatusChange } from "../../cluster/records.ts";
import type { CloudGroup } from "../../inventory/cloud-group.ts";
import { type Machine, takeInventory } from "../../inventory/inventory.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import { asDryRun } from "../../runtime/dry-run.ts";
import type { Log } from "../../runtime/log.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { clearToGo } from "../../cluster/clearance.ts";

export interface GroupTimings {
  /** How long a machine may take from launch to a Ready Node. */
  joinMs: number;
  /** How long a voluntary drain may take before it is rolled back. */
  drainMs: number;
  /** How long a cloud read may lag behind a write. */
  settleMs: number;
  /** The first back-off after a failed launch. */
  backoffMs: number;
  /** How often a group at rest is read. */
  resyncMs: number;
}

export interface PassInput<Cloud> {
  group: NodeGroup;
  cloud: Cloud;
  /** When that reading began. */
  readAt: number;
  /** The cloud's machines with what we remember of them, and those that only a Node still names. */
  tracked: CloudMachine[];
  timings: GroupTimings;
}

/** One round of work on one group, from one reading of the cloud. */
export class Pass<Cloud extends CloudGroup = CloudGroup> {
  readonly term: LeaderContext;
  readonly cloud: Cloud;
  readonly readAt: number;
  readonly timings: GroupTimings;
  readonly log: Log;
  /** As of our last write. */
  group: NodeGroup;
  /** When the next pass is due, where that is sooner than for a group at rest. */
  againMs = Number.POSITIVE_INFINITY;
  readonly #tracked: CloudMachine[];
  #inventory: { of: Removal[] | undefined; machines: Machine[] } | undefined;

  constructor(term: LeaderContext, { group, cloud, readAt, tracked, timings }: PassInput<Cloud>) {
    this.term = term;
    this.group = group;
    this.cloud = cloud;
    this.readAt = readAt;
    this.timings = timings;
    this.log = term.log.child({ group: group.metadata.name });
    this.#tracked = tracked;
  }

  get now(): number {
    return this.term.clock.now();
  }

  get status(): NodeGroupStatus {
    return this.group.status ?? {};
  }

  /** Only for a group that we size. */
  get ledger(): Ledger {
    const { ledger } = this.status;
    if (!ledger) throw new Error(`NodeGroup ${this.group.metadata.name} has no ledger`);
    return ledger;
  }

  get machines(): Machine[] {
    const { ledger } = this.status;
    if (!this.#inventory || this.#inventory.of !== ledger?.removals) {
      this.#inventory = { of: ledger?.removals, machines: this.machinesUnder(ledger) };
    }
    return this.#inventory.machines;
  }

  /** The inventory as it will be once `ledger` is saved. */
  machinesUnder(ledger: Ledger | undefined): Machine[] {
    return takeInventory(ledger?.removals ?? [], this.#tracked, this.term.cache, this.now);
  }

  /** For intent: if the object has changed meanwhile, this rejects and the pass starts again. */
  async save(fields: NodeGroupStatus): Promise<void> {
    this.group = await this.term.records.save(this.group, fields);
  }

  /** For facts, such as a call's outcome: they are applied to whatever the object has become. */
  async amend(change: StatusChange): Promise<void> {
    const group = await this.term.records.amend(this.group, change);
    if (!group) throw new Error(`NodeGroup ${this.group.metadata.name} is gone`);
    this.group = group;
  }

  amendLedger(change: (ledger: Ledger) => Ledger): Promise<void> {
    return this.amend(({ status }) => status?.ledger && { ledger: change(status.ledger) });
  }

  /** The drained machines that a fresh read shows to be safe to stop. */
  clearToGo(): Promise<Machine[]> {
    return clearToGo(this.term, this.machines);
  }

  /** Logs it, and posts it as an Event on the NodeGroup. */
  tell(reason: string, message: string, warning = false): void {
    this.log[warning ? "warn" : "info"](this.term.dryRun ? asDryRun(message) : message);
    this.term.events.emit({ kind: NODE_GROUPS, object: this.group.metadata, reason, message, warning });
  }

  /** A step has put off work that is due now. */
  get hasWorkLeft(): boolean {
    return this.againMs === 0;
  }

  againIn(ms: number): void {
    this.againMs = Math.min(this.againMs, Math.max(ms, 0));
  }
}
