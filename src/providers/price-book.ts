// Answers at once with the prices that are known, and asks the cloud for the rest in the background.

import type { CloudMachine, NodeGroupStatus } from "../api/node-group.ts";
import { type GroupPrices, type Offering, offeringKey, offeringOf, roundPrice } from "../api/prices.ts";
import { OS } from "../api/well-known-labels.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import type { Machine } from "../inventory/inventory.ts";
import { messageOf, TerminalError } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { type Clock, HOUR, MINUTE } from "../runtime/time.ts";
import { overrideFor, type PriceOverrides } from "./price-overrides.ts";

/** A cloud's list prices. Its calls may be slow, and it caches their answers. */
export interface PriceSource<G extends CloudGroup = CloudGroup> {
  /** The instance types that the group may launch. */
  instanceTypes(cloud: G): Promise<string[]>;
  /** Undefined where the group launches both kinds. */
  lifecycle(cloud: G): Offering["lifecycle"] | undefined;
  /** US dollars an hour, or undefined where the cloud lists none. After a `TerminalError`, retries are rare. */
  listPrice(cloud: G, offering: Offering, windows: boolean): Promise<number | undefined>;
  /** Whether it is powered on. */
  isBilled(machine: CloudMachine): boolean;
}

export interface PricedGroup<G extends CloudGroup = CloudGroup> {
  cloud: G;
  machines: readonly Machine[];
  status: NodeGroupStatus;
}

interface Entry {
  value?: unknown;
  /** `pending` also follows a failure that may pass, as long as there has been no answer. */
  state: "pending" | "answered" | "refused";
  refusal?: string;
  refreshAt: number;
  usedAt: number;
}

interface Price {
  dollars?: number;
  pending?: boolean;
  refusal?: string;
  /** The cloud says that it has no price, as for a type that a zone does not offer. */
  unlisted?: boolean;
}

const REFRESH_MS = MINUTE;
const REFUSED_MS = 10 * MINUTE;
/** A smaller change of a Spot price is not worth a status write, or a new plan. */
const SPOT_TOLERANCE = 0.02;
const MAX_STORED_OFFERINGS = 200;

const isWindows = ({ status, machines }: PricedGroup): boolean =>
  (status.templates?.[0] ?? machines.find(({ node }) => node)?.node?.metadata)?.labels?.[OS] === "windows";

function steady(next: number | undefined, stored: number | undefined, spot: boolean): number | undefined {
  return spot && next && stored && Math.abs(next / stored - 1) < SPOT_TOLERANCE ? stored : next;
}

function highest(prices: Price[]): number | undefined {
  const listed = prices.filter(({ unlisted }) => !unlisted).map(({ dollars }) => dollars ?? Number.NaN);
  return Math.max(0, ...listed) || undefined;
}

function knownOf(entries: [string, number | undefined][]): Record<string, number> {
  return Object.fromEntries(entries.flatMap(([key, price]) => (price ? [[key, price]] : [])));
}

export class PriceBook {
  readonly #overrides: PriceOverrides;
  readonly #log: Log;
  readonly #clock: Clock;
  readonly #entries = new Map<string, Entry>();
  readonly #reads = new Set<Promise<void>>();
  readonly #listeners = new Set<(cloudGroup: string) => void>();
  readonly #warnings = new Set<string>();
  #sweptAt = 0;

  constructor(overrides: PriceOverrides, { log, clock }: { log: Log; clock: Clock }) {
    this.#overrides = overrides;
    this.#log = log;
    this.#clock = clock;
  }

  /** Why prices could not be read, each cause once. */
  get warnings(): string[] {
    return [...this.#warnings];
  }

  /** Called with a cloud group's name when one of its prices is first known. */
  onArrival(listener: (cloudGroup: string) => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    signal.addEventListener("abort", () => this.#listeners.delete(listener), { once: true });
  }

  /** For a command that can wait: resolves once every read that `statusOf` began has ended. Never rejects. */
  async settled(): Promise<void> {
    while (this.#reads.size > 0) await Promise.all(this.#reads);
  }

  /** Never waits. The stored prices stand in for those that have not been read since this process began. */
  statusOf<G extends CloudGroup>(
    source: PriceSource<G>,
    group: PricedGroup<G>,
  ): Pick<NodeGroupStatus, "prices" | "hourlyCost" | "pricesRefused"> {
    this.#sweep();
    const { cloud, machines, status } = group;
    const { digest: overrides } = this.#overrides;
    const stored = status.prices?.overrides === overrides ? status.prices : undefined;
    const windows = isWindows(group);
    const priceOf = (offering: Offering): Price =>
      this.#price(offering, stored, () =>
        this.#ask(cloud, `${offeringKey(offering)} ${windows}`, () =>
          source.listPrice(cloud, offering, windows),
        ),
      );

    const only = source.lifecycle(cloud);
    const lifecycles = only ? [only] : (["on-demand", "spot"] as const);
    const launchable = (types: string[], zone: string): Offering[] =>
      types.flatMap((instanceType) => lifecycles.map((lifecycle) => ({ instanceType, zone, lifecycle })));
    const types = this.#ask(cloud, `types ${cloud.shapeKey}`, async () => {
      const found = await source.instanceTypes(cloud);
      // Their prices are asked for now, and not a reconcile later.
      for (const zone of cloud.zones) launchable(found, zone).forEach(priceOf);
      return found;
    });
    const names = (types.value ?? []) as string[];
    const isPending = types.state === "pending";
    const launch = cloud.zones.map((zone): [string, number | undefined] => {
      const before = stored?.launch[zone];
      const prices = launchable(names, zone).map(priceOf);
      const fallback = isPending || prices.some(({ pending }) => pending) ? before : undefined;
      return [zone, steady(highest(prices), before, only === "spot") ?? fallback];
    });

    // Until it is labelled, a machine of a mixed group counts as the dearer kind.
    const defaults = {
      instanceType: isPending ? stored?.defaults.instanceType : names.length === 1 ? names[0] : undefined,
      lifecycle: only ?? "on-demand",
    };
    const running = machines.filter(source.isBilled).map((machine) => offeringOf(machine, defaults));
    const possible = cloud.zones.flatMap((zone) => launchable(names, zone));
    const kept = [
      ...running.flatMap((one) => one ?? []),
      ...(possible.length > MAX_STORED_OFFERINGS ? [] : possible),
    ];
    const distinct = new Map(kept.map((offering) => [offeringKey(offering), offering]));
    const found = [...distinct].map(([key, offering]) => ({ key, ...priceOf(offering) }));
    const pricesRefused = found.flatMap(({ refusal }) => refusal ?? []).sort()[0];
    const offerings = {
      ...(isPending && stored?.offerings),
      ...knownOf(found.map(({ key, dollars }) => [key, dollars])),
    };
    if (Object.keys(offerings).length === 0 && !launch.some(([, price]) => price))
      return { prices: undefined, hourlyCost: undefined, pricesRefused };

    const cost = running.reduce((sum, one) => sum + ((one && offerings[offeringKey(one)]) ?? Number.NaN), 0);
    return {
      prices: { offerings, launch: knownOf(launch), defaults, overrides },
      pricesRefused,
      hourlyCost: Number.isNaN(cost) ? undefined : String(roundPrice(cost)),
    };
  }

  #price(offering: Offering, stored: GroupPrices | undefined, ask: () => Entry): Price {
    const own = overrideFor(this.#overrides.prices, offering);
    if (own) return { dollars: own };
    const key = offeringKey(offering);
    const { state, value, refusal } = ask();
    if (state === "pending") return { dollars: stored?.offerings[key], pending: true };
    if (!(Number(value) > 0)) return { unlisted: state === "answered", refusal };
    const discount = overrideFor(this.#overrides.discounts, offering) ?? 0;
    const dollars = roundPrice(Number(value) * (1 - discount / 100));
    return { dollars: steady(dollars, stored?.offerings[key], offering.lifecycle === "spot") };
  }

  #ask({ name }: CloudGroup, question: string, read: () => Promise<unknown>): Entry {
    const now = this.#clock.now();
    const key = `${name} ${question}`;
    const entry = this.#entries.get(key) ?? { state: "pending", refreshAt: now, usedAt: now };
    this.#entries.set(key, Object.assign(entry, { usedAt: now }));
    if (now < entry.refreshAt) return entry;
    entry.refreshAt = Number.POSITIVE_INFINITY;
    const reading = this.#refresh(name, entry, read).finally(() => this.#reads.delete(reading));
    this.#reads.add(reading);
    return entry;
  }

  async #refresh(cloudGroup: string, entry: Entry, read: () => Promise<unknown>): Promise<void> {
    const before = entry.state;
    try {
      Object.assign(entry, { value: await read(), state: "answered", refusal: undefined });
      if (before !== "answered") for (const listener of this.#listeners) listener(cloudGroup);
    } catch (error) {
      if (error instanceof TerminalError)
        Object.assign(entry, { value: undefined, state: "refused", refusal: error.message });
      this.#warn(messageOf(error));
    }
    entry.refreshAt = this.#clock.now() + (entry.state === "refused" ? REFUSED_MS : REFRESH_MS);
  }

  #warn(cause: string): void {
    if (this.#warnings.has(cause) || this.#warnings.size >= 10) return;
    this.#warnings.add(cause);
    this.#log.warn(`Some prices could not be read, and scaling goes on without them. ${cause}`);
  }

  /** Forgets the prices of groups and types that are gone. A lasting failure is logged once an hour. */
  #sweep(): void {
    const now = this.#clock.now();
    if (now - this.#sweptAt < HOUR) return;
    this.#sweptAt = now;
    this.#warnings.clear();
    for (const [key, { usedAt }] of this.#entries) if (now - usedAt > HOUR) this.#entries.delete(key);
  }
}
