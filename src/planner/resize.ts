// While a pod is resized in place, it holds the largest of what it asks for, was granted and runs with.

import type { Pod } from "../api/objects.ts";
import { parseQuantity } from "./quantity.ts";
import type { Container } from "./resources.ts";

type Quantities = Record<string, string> | undefined;

interface Reported {
  allocatedResources?: Quantities;
  resources?: { requests?: Quantities };
}

const sizeOf = (text: string): number => parseQuantity(String(text), "milli") ?? 0;

function largest(one: Quantities, other: Quantities): Quantities {
  let most = one;
  for (const [name, text] of Object.entries(other ?? {})) {
    const known = most?.[name];
    if (known === undefined || (known !== text && sizeOf(text) > sizeOf(known)))
      most = { ...most, [name]: text };
  }
  return most;
}

/** The kubelet has refused the new size for good, so the pod will never hold it. */
const isInfeasible = ({ status }: Pod): boolean =>
  status?.conditions?.some(({ type, reason }) => type === "PodResizePending" && reason === "Infeasible") ??
  false;

function effective(desired: Quantities, reported: Reported | undefined, pod: Pod): Quantities {
  if (!reported?.resources) return desired;
  const actual = largest(reported.resources.requests, reported.allocatedResources);
  return isInfeasible(pod) ? actual : largest(desired, actual);
}

export function containerRequests({ name, resources }: Container, pod: Pod): Quantities {
  const { containerStatuses, initContainerStatuses } = pod.status ?? {};
  if (!containerStatuses && !initContainerStatuses) return resources?.requests;
  const isOwn = (each: { name: string }): boolean => each.name === name;
  return effective(
    resources?.requests,
    containerStatuses?.find(isOwn) ?? initContainerStatuses?.find(isOwn),
    pod,
  );
}

/** Its pod-level requests. */
export const podRequests = (pod: Pod): Quantities =>
  effective(pod.spec?.resources?.requests, pod.status as Reported | undefined, pod);
