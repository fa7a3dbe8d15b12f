// What a user of aws-node-termination-handler's queue mode already has: its role, its policy and a queue.

import { apply } from "./apply.ts";
import type { SimulatedAws } from "./aws/cloud.ts";
import type { PolicyDocument } from "./aws/iam.ts";
import type { Cluster } from "./cluster.ts";

/** Names its service account, and is its access key id. */
export const HANDLER = "aws-node-termination-handler";
export const MANAGED = { [`${HANDLER}/managed`]: "true" };

const RULES = [
  { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "patch", "update"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["get", "list"] },
  { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
  { apiGroups: ["extensions", "apps"], resources: ["daemonsets"], verbs: ["get"] },
  { apiGroups: [""], resources: ["events"], verbs: ["create", "patch"] },
];

const HANDLER_POLICY: PolicyDocument = {
  Statement: {
    Effect: "Allow",
    Action: [
      "autoscaling:CompleteLifecycleAction",
      "autoscaling:DescribeAutoScalingInstances",
      "autoscaling:DescribeTags",
      "ec2:DescribeInstances",
      "sqs:DeleteMessage",
      "sqs:ReceiveMessage",
    ],
    Resource: "*",
  },
};

/** Grants `HANDLER` exactly the handler's rights in the cluster and in AWS. Resolves to its token. */
export async function grantHandlerRights(
  { kube }: Pick<Cluster, "kube">,
  aws: SimulatedAws,
): Promise<string> {
  const apiGroup = "rbac.authorization.k8s.io";
  const apiVersion = `${apiGroup}/v1`;
  const metadata = { name: HANDLER };
  const account = { ...metadata, namespace: "kube-system" };
  await apply(kube, [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    { apiVersion, kind: "ClusterRole", metadata, rules: RULES },
    {
      apiVersion,
      kind: "ClusterRoleBinding",
      metadata,
      roleRef: { apiGroup, kind: "ClusterRole", ...metadata },
      subjects: [{ kind: "ServiceAccount", ...account }],
    },
  ]);
  aws.settings.policies[HANDLER] = [HANDLER_POLICY];
  const path = `/api/v1/namespaces/${account.namespace}/serviceaccounts/${HANDLER}/token`;
  return (await kube.request<{ status: { token: string } }>({ method: "POST", path, body: { spec: {} } }))
    .status.token;
}

export interface EventQueue {
  url: string;
  arn: string;
  /** How many messages it holds, hidden ones included. */
  size(): Promise<number>;
}

/** Creates a queue, and an EventBridge rule of the same name that feeds it the events that match `pattern`. */
export async function createEventQueue(
  aws: SimulatedAws,
  name: string,
  pattern: object,
): Promise<EventQueue> {
  const { QueueUrl } = await aws.call<{ QueueUrl: string }>("sqs", "CreateQueue", { QueueName: name });
  const attributes = async (): Promise<Record<string, string>> => {
    const input = { QueueUrl, AttributeNames: ["All"] };
    return (await aws.call<{ Attributes: Record<string, string> }>("sqs", "GetQueueAttributes", input))
      .Attributes;
  };
  const { QueueArn: arn = "" } = await attributes();
  await aws.call("events", "PutRule", { Name: name, EventPattern: JSON.stringify(pattern) });
  await aws.call("events", "PutTargets", { Rule: name, Targets: [{ Id: "queue", Arn: arn }] });
  return {
    url: QueueUrl,
    arn,
    async size() {
      const { ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible } = await attributes();
      return Number(ApproximateNumberOfMessages) + Number(ApproximateNumberOfMessagesNotVisible);
    },
  };
}
