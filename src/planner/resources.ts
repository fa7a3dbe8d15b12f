import type { Pod } from "../api/objects.ts";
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

export function amountsOf(quantities: Record<string, string> = {}): Amounts {
  const amounts: Amounts = new Map();
  for (const [name, text] of Object.entries(quantities)) {
    amounts.set(name, Math.max(0, parseQuantity(String(text), name === "cpu" ? "milli" : "unit") ?? 0));
  }
  return amounts;
}

function merge(into: Amounts, from: Amounts, combine: (a: number, b: number) => number): Amounts {
  for (const [name, amount] of from) into.set(name, combine(into.get(name) ?? 0, amount));
  return into;
}

const sum = (a: number, b: number): number => a + b;

export const isSidecar = (container: Container): boolean => container.restartPolicy === "Always";

/** What the scheduler reserves for a pod, its place in the pod count included. */
export function requestsOf(spec: PodSpec): Request[] {
  const total: Amounts = new Map();
  const initPeak: Amounts = new Map();
  for (const container of spec.initContainers ?? []) {
    const own = amountsOf(container.resources?.requests);
    if (isSidecar(container)) merge(total, own, sum);
    // An init container runs beside the sidecars that were started before it.
    else merge(initPeak, merge(own, total, sum), Math.max);
  }
  for (const container of spec.containers) merge(total, amountsOf(container.resources?.requests), sum);
  merge(total, initPeak, Math.max);
  merge(total, amountsOf(spec.resources?.requests), (_, podLevel) => podLevel);
  merge(total, amountsOf(spec.overhead), sum).set("pods", 1);
  return [...total]
    .filter(([, amount]) => amount > 0)
    .map(([name, amount]) => ({ name, amount, unlimitedByDefault: false }));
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

export const amountIn = (requests: readonly Request[], name: string): number =>
  requests.find((request) => request.name === name)?.amount ?? 0;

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
