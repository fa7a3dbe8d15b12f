import type { CloudMachine } from "../../../api/node-group.ts";
import { parseProviderId } from "../../../api/provider-id.ts";
import type { Power } from "../../../inventory/cloud-group.ts";
import type { Aws } from "./clients.ts";
import { describeInstances } from "./describe-instances.ts";

const POWER: Record<string, Power> = {
  "shutting-down": "stopping",
  stopping: "stopping",
  stopped: "stopped",
  terminated: "gone",
};

/**
 * By machine id. An instance that EC2 does not list is gone: terminated ones drop out after about an hour.
 * But a Node of another cloud, region or account can carry a group's label too, so a machine that is no EC2
 * instance, or that `showsLife`, is not taken for gone.
 */
export async function powerOf(
  aws: Aws,
  machines: readonly Pick<CloudMachine, "id" | "providerId">[],
  showsLife: (id: string) => boolean = () => false,
): Promise<Map<string, Power>> {
  const instances = machines.filter(({ providerId }) => parseProviderId(providerId)?.cloud === "aws");
  const listed = await describeInstances(
    aws,
    instances.map(({ id }) => id),
  );
  const powers = new Map<string, Power>(machines.map(({ id }) => [id, "on"]));
  for (const { id } of instances) {
    if (listed.has(id)) powers.set(id, POWER[listed.get(id)?.State?.Name ?? ""] ?? "on");
    else if (!showsLife(id)) powers.set(id, "gone");
  }
  return powers;
}
