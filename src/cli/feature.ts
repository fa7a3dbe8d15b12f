import type { AwsGroup } from "../cloud/aws/group.ts";
import type { Replica, Term } from "../controller/context.ts";
import type { GroupDriver, Step } from "../controller/groups/driver.ts";
import type { MachineLookups } from "../controller/labels/lookup.ts";
import type { Settings, Values } from "./settings.ts";

/** What a feature can join. Every feature is set up before any work starts. */
export interface Wiring extends Replica {
  /** Runs `start` whenever this replica becomes the leader. Its work must end when `term.signal` aborts. */
  lead(start: (term: Term) => void | Promise<void>): void;
  drivers: Partial<Record<"aws" | "gcp", (term: Term) => GroupDriver>>;
  /** Further upkeep for each Auto Scaling group. */
  awsSteps: ((term: Term) => Step<AwsGroup>)[];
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
