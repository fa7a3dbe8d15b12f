import { paginateDescribeInstances } from "@aws-sdk/client-ec2";
import { chunks } from "../../runtime/collections.ts";
import type { Power } from "../provider.ts";
import type { Aws } from "./clients.ts";

const POWER: Record<string, Power> = {
  "shutting-down": "stopping",
  stopping: "stopping",
  stopped: "stopped",
  terminated: "gone",
};

/** An id that EC2 does not list is gone: terminated instances drop out after about an hour. */
export async function powerOf(aws: Aws, ids: readonly string[]): Promise<Map<string, Power>> {
  const power = new Map<string, Power>(ids.map((id) => [id, "gone"]));
  for (const Values of chunks(ids, 200)) {
    const pages = paginateDescribeInstances(
      { client: aws.ec2 },
      { Filters: [{ Name: "instance-id", Values }] },
    );
    for await (const { Reservations = [] } of pages) {
      for (const { InstanceId = "", State } of Reservations.flatMap(({ Instances = [] }) => Instances)) {
        power.set(InstanceId, POWER[State?.Name ?? ""] ?? "on");
      }
    }
  }
  return power;
}
