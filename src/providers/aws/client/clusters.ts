// Which Kubernetes clusters an Auto Scaling group says that it serves.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import type { Nodegroup } from "@aws-sdk/client-eks";
import type { CloudGroup } from "../../../inventory/cloud-group.ts";

const OWNER_TAG =
  /^(?:kubernetes\.io\/cluster|sigs\.k8s\.io\/cluster-api-provider-aws\/cluster|k8s\.io\/cluster-autoscaler)\/(?!enabled$)([^/]+)$/;
const NAME_TAGS = new Set(["eks:cluster-name", "alpha.eksctl.io/cluster-name", "KubernetesCluster"]);

/** As bootstrap.sh, nodeadm and Bottlerocket are told it. */
const JOINS = [
  /bootstrap\.sh[ \t]+['"]?([A-Za-z0-9][\w-]*)/,
  /^[ \t]+cluster:[ \t]*\r?\n(?:[ \t]+\w+:.*\r?\n){0,6}?[ \t]+name:[ \t]*['"]?([A-Za-z0-9][\w-]*)/m,
  /^[ \t]*"?cluster-name"?[ \t]*=[ \t]*['"]([\w-]+)/m,
];

export function clustersOf(
  { Tags = [] }: AutoScalingGroup,
  eks: Nodegroup | undefined,
  userData = "",
): CloudGroup["clusters"] {
  const tagged = Tags.flatMap(
    ({ Key = "", Value = "" }) => (NAME_TAGS.has(Key) ? Value : OWNER_TAG.exec(Key)?.[1]) || [],
  );
  const [joined] = JOINS.flatMap((pattern) => pattern.exec(userData)?.[1] ?? []);
  return { tagged: [...new Set([eks?.clusterName ?? [], tagged].flat())], joined };
}
