import type { LeaderContext } from "../context.ts";
import type { Call, Plan, ReconcileState } from "../provider.ts";
import type { Aws } from "./client/clients.ts";
import type { AwsGroup } from "./client/group.ts";

export interface AwsContext
  extends Pick<LeaderContext, "kube" | "cache" | "clock" | "log" | "signal" | "dryRun" | "clusterName"> {
  aws: Aws;
}

export type AwsLeaderContext = LeaderContext & { aws: Aws };

export type AwsState = ReconcileState<AwsGroup>;
export type AwsPlan = Plan<AwsGroup>;
export type AwsCall = Call<AwsGroup>;
