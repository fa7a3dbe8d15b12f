import type { AwsGroup } from "../providers/aws/client/group.ts";
import type { ReplicaContext, LeaderContext } from "../providers/context.ts";
import type { Provider, Step } from "../providers/provider.ts";
import type { MachineLookups } from "../controller/nodes/labels/lookup.ts";
import type { Settings, Values } from "../runtime/settings.ts";

/** What a feature can join. Every feature is set up before any work starts. */
export interface Wiring extends ReplicaContext {
  /** Runs `start` whenever this replica becomes the leader. Its work must end when `term.signal` aborts. */
  lead(start: (term: LeaderContext) => void | Promise<void>): void;
  drivers: Partial<Record<"aws" | "gcp", (term: LeaderContext) => Provider>>;
  /** Further upkeep for each Auto Scaling group. */
  awsSteps: ((term: LeaderContext) => Step<AwsGroup>)[];
  /** How the labeller learns a machine's lifecycle, on each cloud. */
  machineLookups: MachineLookups;
}

/** One part of the controller, with its own flags. */
export interface Feature<S extends Settings = Settings> {
  settings: S;
  /** Throws a `UsageError` for settings that cannot work. `given` holds those that the user set. */
  setUp(values: Values<S>, wiring: Wiring, given: ReadonlySet<string>): void | Promise<void>;
}

export function defineFeature<S extends Settings>(feature: Feature<S>): Feature {
  return feature;
}
