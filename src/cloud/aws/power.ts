import type { Power } from "../provider.ts";
import type { Aws } from "./clients.ts";
import { describeInstances } from "./describe-instances.ts";

const POWER: Record<string, Power> = {
  "shutting-down": "stopping",
  stopping: "stopping",
  stopped: "stopped",
  terminated: "gone",
};

/** An id that EC2 does not list is gone: terminated instances drop out after about an hour. */
export async function powerOf(aws: Aws, ids: readonly string[]): Promise<Map<string, Power>> {
  const listed = await describeInstances(aws, ids);
  return new Map(
    ids.map((id) => [id, listed.has(id) ? (POWER[listed.get(id)?.State?.Name ?? ""] ?? "on") : "gone"]),
  );
}
