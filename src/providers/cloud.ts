// What a cloud gives each command. To add one, implement `Cloud` in a folder of its own and list it in index.ts.

import type { CloudMachine, NodeGroup } from "../api/node-group.ts";
import type { LabelOptions } from "../api/node-labels.ts";
import type { ProviderId } from "../api/provider-id.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import type { Log } from "../runtime/log.ts";
import type { Settings, Values } from "../runtime/settings.ts";
import type { Clock } from "../runtime/time.ts";
import type { CloudAccess } from "./access.ts";
import type { CloudCheck } from "./checks.ts";
import type { LeaderContext, ReplicaContext } from "./context.ts";
import type { Command, Invocation } from "./installation.ts";
import type { LocalMachine } from "./metadata-source.ts";
import type { Provider } from "./provider.ts";

/** Each module is loaded only by its own command, so that the agent holds no cloud SDK in memory. */
export interface Cloud {
  /** The files that its SDK reads, by the variable that names each, with their default paths. */
  credentialFiles(env: NodeJS.ProcessEnv): Record<string, string>;
  /** The command to run when none is named, where nodetide stands in for another program. */
  impliedCommand?(argv: string[], env: NodeJS.ProcessEnv): string | undefined;
  /** Whether a process that is started this way learns of the cloud's notices itself. */
  readsNotices(command: Command, invocation: Invocation): boolean;
  /** Those of the controller's settings that `nodetide plan` takes too. */
  planSettings: string[];
  /** What a person runs to end one of its machines, so that none is launched in its place. */
  removalCommand(machine: ProviderId): string;
  agent(): Promise<CloudModule<{ log: Log; clock: Clock }, LocalMachine>>;
  controller(): Promise<CloudModule<ReplicaContext, CloudController>>;
  doctor(): Promise<CloudModule<CloudAccess, CloudCheck>>;
  release(): Promise<CloudModule<CloudAccess, CloudRelease>>;
}

export interface CloudModule<Context, Result> {
  /** The flags that it adds to the command. */
  settings: Settings;
  /** Gets all of the command's flags, of which the user set `given`. Throws a `UsageError` for a bad one. */
  setUp(flags: Values<Settings>, context: Context, given: ReadonlySet<string>): Result | Promise<Result>;
}

export interface CloudController<G extends CloudGroup = CloudGroup> {
  provider(context: LeaderContext): Provider<G>;
  /**
   * For the labeller: each machine's lifecycle in the order asked, or undefined for one that the cloud does not
   * list. It gets 1 to 200 machines, all of this cloud. A `TerminalError` means that an early retry is of no use.
   */
  lifecycles(machines: ProviderId[], signal: AbortSignal): Promise<(string | undefined)[]>;
  labelOptions?: LabelOptions;
  /** The NodeGroups that its discovery would add to these. It writes nothing. */
  discover?(groups: readonly NodeGroup[]): Promise<NodeGroup[]>;
  /** The cloud's own leader tasks. They end when `context.signal` aborts. */
  run(context: LeaderContext): Promise<void>;
}

export interface ReleaseOptions {
  dryRun: boolean;
  /** Epoch milliseconds. */
  giveUpAt: number;
  hasNode(machine: CloudMachine): boolean;
  hasWorkloads(machine: CloudMachine): Promise<boolean>;
  say(line: string): void;
}

/** Undoes nodetide's changes to a group, with no controller running. False if the cloud has no such group. */
export type CloudRelease = (group: NodeGroup, options: ReleaseOptions) => Promise<boolean>;
