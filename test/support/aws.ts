import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { EC2 } from "@aws-sdk/client-ec2";
import { EKS } from "@aws-sdk/client-eks";
import { SQS } from "@aws-sdk/client-sqs";
import {
  awsClientConfig,
  createAutoScalingGroup,
  type GroupOptions,
} from "../../src/sandbox/auto-scaling-groups.ts";
import type { Env } from "../../src/sandbox/environment.ts";

/** SDK clients for the AWS that `env` names. */
export function awsClients(env: Env) {
  const autoScaling = new AutoScaling(awsClientConfig(env));
  return {
    autoScaling,
    ec2: new EC2(awsClientConfig(env)),
    eks: new EKS(awsClientConfig(env)),
    sqs: new SQS(awsClientConfig(env)),
    createGroup: (name: string, options?: GroupOptions) => createAutoScalingGroup(env, name, options),
    describeGroup: async (name: string) =>
      (await autoScaling.describeAutoScalingGroups({ AutoScalingGroupNames: [name] })).AutoScalingGroups[0],
  };
}
