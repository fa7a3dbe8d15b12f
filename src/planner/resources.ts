import type { Pod } from "../api/objects.ts";
import { BoundedCache, remember } from "./memo.ts";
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

const parsed = { milli: new BoundedCache<number>(), unit: new BoundedCache<number>() };

function amountOf(name: string, text: string): number {
  const scale = name === "cpu" ? "milli" : "unit";
  return remember(parsed[scale], text, () => Math.max(0, parseQuantity(String(text), scale) ?? 0));
}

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

/** What the scheduler reserves for a pod, its place in the pod count included. */
export function requestsOf(spec: PodSpec): Request[] {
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
  merge(total, spec.overhead, sum).set("pods", 1);
  const requests: Request[] = [];
  for (const [name, amount] of total)
    if (amount > 0) requests.push({ name, amount, unlimitedByDefault: false });
  // An array that was pushed to has room to spare.
  return requests.slice();
}

export function addRequest(requests: Request[], more: Request): void {
  const index = requests.findIndex(({ name }) => name === more.name);
  const known = requests[index];
  if (known) requests[index] = { ...known, amount: known.amount + more.amount };
  else requests.push(more);
}

/** The first request that `free` cannot meet. */
export function shortOf(requests: readonly Request[], free: Amounts): Request | undefined {
  for (const request of requests) {
    const left = free.get(request.name);
    if (left === undefined ? !request.unlimitedByDefault : left < request.amount) return request;
  }
  return undefined;
}

/** Takes `times` the requests from `free`; a negative number gives them back. */
export function take(free: Amounts, requests: readonly Request[], times: number): void {
  for (const { name, amount } of requests) {
    const left = free.get(name);
    if (left !== undefined) free.set(name, left - amount * times);
  }
}

export function amountIn(requests: readonly Request[], name: string): number {
  for (const request of requests) if (request.name === name) return request.amount;
  return 0;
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
