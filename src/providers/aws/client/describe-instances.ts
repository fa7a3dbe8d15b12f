import { type DescribeInstancesRequest, type Instance, paginateDescribeInstances } from "@aws-sdk/client-ec2";
import { chunks } from "../../../runtime/collections.ts";
import type { Aws } from "./clients.ts";

export const MAX_FILTER_VALUES = 200;

export async function listInstances(
  aws: Aws,
  input: DescribeInstancesRequest,
  abortSignal?: AbortSignal,
): Promise<Instance[]> {
  const found: Instance[] = [];
  const pages = paginateDescribeInstances({ client: aws.ec2, pageSize: 1000 }, input, { abortSignal });
  for await (const { Reservations = [] } of pages)
    found.push(...Reservations.flatMap(({ Instances = [] }) => Instances));
  return found;
}

/** By id. One that EC2 does not list is left out: it may be gone, or too new to show. */
export async function describeInstances(
  aws: Aws,
  ids: readonly string[],
  signal?: AbortSignal,
): Promise<Map<string, Instance>> {
  const found = new Map<string, Instance>();
  for (const Values of chunks(ids, MAX_FILTER_VALUES)) {
    // A filter, because with `InstanceIds` one vanished instance fails the whole call.
    const input = { Filters: [{ Name: "instance-id", Values }], IncludeManagedResources: true };
    for (const one of await listInstances(aws, input, signal)) found.set(one.InstanceId ?? "", one);
  }
  return found;
}

/** In the order asked, and undefined for an instance that EC2 does not list. */
export async function lifecyclesOf(
  aws: Aws,
  machines: readonly { id: string }[],
  signal: AbortSignal,
): Promise<(string | undefined)[]> {
  const ids = machines.map(({ id }) => id);
  const found = await describeInstances(aws, ids, signal);
  // EC2 has no word for On-Demand: it leaves the field out.
  return ids.map((id) => (found.has(id) ? found.get(id)?.InstanceLifecycle || "on-demand" : undefined));
}
