import type { LaunchFailure, Ledger } from "../api/ledger.ts";
import type { CloudMachine, NodeGroup } from "../api/node-group.ts";
import type { CloudGroup, MachineShape, Power } from "../inventory/cloud-group.ts";
import type { Condition } from "../controller/nodegroup/conditions.ts";
import type { Pass } from "../controller/nodegroup/pass.ts";

/** One part of a group's upkeep, with a condition of its own. Its failure holds up no other. */
export interface Step<Cloud extends CloudGroup> {
  condition: string;
  /** Undefined where the condition does not apply to this group. A `TerminalError` becomes the condition. */
  run(pass: Pass<Cloud>): Promise<Condition | undefined>;
}

export interface Accounting {
  ledger: Ledger;
  /** Machines that we asked for will not come. The group backs off, and an autoscaled one gives them up. */
  failure?: LaunchFailure;
}

/** What differs between the clouds. The reconciler does all else: inventory, ledger, drains and Nodes. */
export interface Provider<Cloud extends CloudGroup = CloudGroup> {
  /** Rejects unless the reading is complete. The reason `NotFound` says that the cloud has no such group. */
  read(group: NodeGroup, signal: AbortSignal): Promise<Cloud>;
  /** Asked only when the group is autoscaled and no Node shows what a new one will look like. */
  shape(cloud: Cloud, signal: AbortSignal): Promise<MachineShape>;
  /** Settles the ledger's calls against the reading, and changes nothing. Undefined: the reading is stale. */
  account(pass: Pass<Cloud>, ledger: Ledger): Promise<Accounting | undefined>;
  /**
   * Makes the cloud follow `pass.ledger`: launches up to the target unless `launchesHeld`, and removes the
   * machines that `pass.clearToGo()` gives. Intent goes through `pass.save` before each call.
   * Not called for a paused group, or in a dry run.
   */
  resize(pass: Pass<Cloud>): Promise<void>;
  steps: Step<Cloud>[];
  /** A fresh read, by machine id. Rejects rather than guess. */
  power(machines: CloudMachine[], signal: AbortSignal): Promise<Map<string, Power>>;
  /** Undoes what we hold in the cloud, for a NodeGroup that is being deleted. */
  release(pass: Pass<Cloud>): Promise<void>;
}
