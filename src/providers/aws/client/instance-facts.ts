import { DescribeAutoScalingInstancesCommand } from "@aws-sdk/client-auto-scaling";
import type { Instance } from "@aws-sdk/client-ec2";
import { batched } from "../../../runtime/batch.ts";
import type { Aws } from "./clients.ts";
import { describeInstances, listInstances, MAX_FILTER_VALUES } from "./describe-instances.ts";

export interface InstanceFacts {
  /** EC2's word: `pending`, `running`, `stopping`, `stopped`, `shutting-down` or `terminated`. */
  state: string;
  /** When it was last started, in epoch milliseconds. A reboot does not count. */
  startedAt: number;
  /** Empty once it is terminated. */
  privateDnsName: string;
  tags: ReadonlyMap<string, string>;
}

const BATCH_WINDOW_MS = 50;

function factsOf({ State, LaunchTime, PrivateDnsName = "", Tags = [] }: Instance): InstanceFacts {
  return {
    state: State?.Name ?? "",
    startedAt: LaunchTime?.getTime() ?? 0,
    privateDnsName: PrivateDnsName,
    tags: new Map(Tags.map(({ Key = "", Value = "" }) => [Key, Value])),
  };
}

export async function instanceIdsWithTag(aws: Aws, key: string): Promise<string[]> {
  const tagged = await listInstances(aws, { Filters: [{ Name: "tag-key", Values: [key] }] });
  return tagged.flatMap(({ InstanceId }) => InstanceId ?? []);
}

/** Gives undefined for an id that EC2 does not list. */
export type InstanceLookup = (id: string) => Promise<InstanceFacts | undefined>;

export function instanceLookup(aws: Aws): InstanceLookup {
  return batched({
    waitMs: BATCH_WINDOW_MS,
    maxKeys: MAX_FILTER_VALUES,
    fetch: async (ids) =>
      new Map([...(await describeInstances(aws, ids))].map(([id, each]) => [id, factsOf(each)])),
  });
}

/** Gives an instance's state in its Auto Scaling group, such as `InService` or `Warmed:Running`. */
export function lifecycleStateLookup(aws: Aws): (id: string) => Promise<string | undefined> {
  return batched({
    waitMs: BATCH_WINDOW_MS,
    maxKeys: 50,
    async fetch(InstanceIds) {
      const reply = await aws.autoScaling.send(new DescribeAutoScalingInstancesCommand({ InstanceIds }));
      const members = reply.AutoScalingInstances ?? [];
      return new Map(members.map(({ InstanceId = "", LifecycleState = "" }) => [InstanceId, LifecycleState]));
    },
  });
}
