import type { Pod } from "../api/objects.ts";
import { BoundedCache, NONE, remember } from "./memo.ts";
import { formatBytes, parseQuantity } from "./quantity.ts";

export type PodSpec = NonNullable<Pod["spec"]>;
export type Container = PodSpec["containers"][number];

/** By resource name: CPU in thousandths, all else in whole units. */
export type Amounts = Map<string, number>;

export interface Request {
  name: string;
  amount: number;
  /** A node that states no limit has none, as with attached volumes. */
  unlimitedByDefault: boolean;
}

/** What one pod requests. It also takes a pod slot. */
export interface Requests {
  readonly cpu: number;
  readonly memory: number;
  readonly others: readonly Request[];
}

const parsed = { milli: new BoundedCache<number>(), unit: new BoundedCache<number>() };
const parseMilli = (text: string): number => Math.max(0, parseQuantity(String(text), "milli") ?? 0);
const parseUnit = (text: string): number => Math.max(0, parseQuantity(String(text)) ?? 0);

const amountOf = (name: string, text: string): number =>
  name === "cpu" ? remember(parsed.milli, text, parseMilli) : remember(parsed.unit, text, parseUnit);

/** Changes `into`. */
function merge(
  into: Amounts,
  quantities: Record<string, string> | undefined,
  combine: (before: number, amount: number) => number,
): Amounts {
  for (const name in quantities)
    into.set(name, combine(into.get(name) ?? 0, amountOf(name, quantities[name] as string)));
  return into;
}

const sum = (a: number, b: number): number => a + b;

export const amountsOf = (quantities?: Record<string, string>): Amounts => merge(new Map(), quantities, sum);

export const isSidecar = (container: Container): boolean => container.restartPolicy === "Always";

const request = (name: string, amount: number): Request => ({ name, amount, unlimitedByDefault: false });
const POD_SLOT = request("pods", 1);

function totalOf(spec: PodSpec): Amounts {
  const total: Amounts = new Map();
  const initPeaks: Amounts[] = [];
  for (const container of spec.initContainers ?? []) {
    const own = container.resources?.requests;
    if (isSidecar(container)) merge(total, own, sum);
    // An init container runs beside the sidecars that were started before it.
    else initPeaks.push(merge(new Map(total), own, sum));
  }
  for (const container of spec.containers) merge(total, container.resources?.requests, sum);
  for (const peak of initPeaks)
    for (const [name, amount] of peak) total.set(name, Math.max(total.get(name) ?? 0, amount));
  merge(total, spec.resources?.requests, (_, podLevel) => podLevel);
  return merge(total, spec.overhead, sum);
}

/** What the scheduler reserves for a pod. */
export function requestsOf(spec: PodSpec): Requests {
  const total = totalOf(spec);
  let others: readonly Request[] = NONE;
  for (const [name, amount] of total)
    if (amount > 0 && name !== "cpu" && name !== "memory" && name !== "pods")
      others = [...others, request(name, amount)];
  return { cpu: total.get("cpu") ?? 0, memory: total.get("memory") ?? 0, others };
}

/** Each request that is above zero, and the pod slot. */
export const listOf = ({ cpu, memory, others }: Requests): Request[] =>
  [request("cpu", cpu), request("memory", memory), ...others, POD_SLOT].filter(({ amount }) => amount > 0);

export function withMore({ cpu, memory, others }: Requests, more: readonly Request[]): Requests {
  const all = [...others];
  for (const one of more) addRequest(all, one);
  return { cpu, memory, others: all };
}

export function addRequest(requests: Request[], more: Request): void {
  const index = requests.findIndex(({ name }) => name === more.name);
  const known = requests[index];
  if (known) requests[index] = { ...known, amount: known.amount + more.amount };
  else requests.push(more);
}

/** How much of the resource there is for the request. */
export const roomFor = ({ name, unlimitedByDefault }: Request, free: Amounts): number =>
  free.get(name) ?? (unlimitedByDefault ? Number.POSITIVE_INFINITY : 0);

/** The first request that `free` cannot meet. */
export function shortOf({ cpu, memory, others }: Requests, free: Amounts): Request | undefined {
  if (cpu > 0 && (free.get("cpu") ?? 0) < cpu) return request("cpu", cpu);
  if (memory > 0 && (free.get("memory") ?? 0) < memory) return request("memory", memory);
  for (const other of others) if (roomFor(other, free) < other.amount) return other;
  return (free.get("pods") ?? 0) < 1 ? POD_SLOT : undefined;
}

/** The largest share of any resource in `free` that the requests take. Above 1, they do not fit. */
export function shareOf({ cpu, memory, others }: Requests, free: Amounts): number {
  let share = Math.max(
    ratio(cpu, free.get("cpu")),
    ratio(memory, free.get("memory")),
    ratio(1, free.get("pods")),
  );
  for (const other of others) share = Math.max(share, ratio(other.amount, roomFor(other, free)));
  return share;
}

const ratio = (amount: number, room = 0): number => (amount > 0 ? amount / Math.max(0, room) : 0);

export function takeAmount(free: Amounts, name: string, amount: number): void {
  const left = free.get(name);
  if (left !== undefined) free.set(name, left - amount);
}

/** Takes `times` the requests from `free`; a negative number gives them back. */
export function take(free: Amounts, { cpu, memory, others }: Requests, times: number): void {
  takeAmount(free, "cpu", cpu * times);
  takeAmount(free, "memory", memory * times);
  takeAmount(free, "pods", times);
  for (const { name, amount } of others) takeAmount(free, name, amount * times);
}

export function amountIn({ cpu, memory, others }: Requests, name: string): number {
  if (name === "cpu") return cpu;
  if (name === "memory") return memory;
  return name === "pods" ? 1 : (others.find((other) => other.name === name)?.amount ?? 0);
}

/** The resources that a machine is paid for, so that leaving them idle is waste. */
export const isCostly = (name: string): boolean =>
  name === "cpu" || name === "memory" || /\/(gpu|neuron|tpu)$/.test(name);

export const resourceName = (name: string): string => (name === "cpu" ? "CPU" : name);

export function formatAmount(name: string, amount: number): string {
  if (name === "cpu") return String(amount / 1000);
  return /^(memory$|ephemeral-storage$|hugepages-)/.test(name) ? formatBytes(amount) : String(amount);
}

export const describeRequest = ({ name, amount }: Request): string =>
  name === "pods" ? "a pod slot" : `${formatAmount(name, amount)} ${resourceName(name)}`;
