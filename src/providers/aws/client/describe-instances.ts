import { type Instance, paginateDescribeInstances } from "@aws-sdk/client-ec2";
import { chunks } from "../../../runtime/collections.ts";
import type { Aws } from "./clients.ts";

export const MAX_FILTER_VALUES = 200;

/** By id. One that EC2 does not list is left out: it may be gone, or too new to show. */
export async function describeInstances(
  aws: Aws,
  ids: readonly string[],
  abortSignal?: AbortSignal,
): Promise<Map<string, Instance>> {
  const found = new Map<string, Instance>();
  for (const Values of chunks(ids, MAX_FILTER_VALUES)) {
    // A filter, because with `InstanceIds` one vanished instance fails the whole call.
    const input = { Filters: [{ Name: "instance-id", Values }], IncludeManagedResources: true };
    const paging = { client: aws.ec2, pageSize: 1000 };
    for await (const { Reservations = [] } of paginateDescribeInstances(paging, input, { abortSignal })) {
      for (const instance of Reservations.flatMap(({ Instances = [] }) => Instances)) {
        found.set(instance.InstanceId ?? "", instance);
      }
    }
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
