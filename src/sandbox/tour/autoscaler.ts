import { promisify } from "node:util";
import { Client, credentials } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { NODE_GROUPS } from "../../kube/resources.ts";
import { createAutoScalingGroup } from "../auto-scaling-groups.ts";
import { nodeGroup } from "../manifests.ts";
import { gatedUserData } from "../samples.ts";
import type { Chapter, Stage } from "./stage.ts";

const GROUP = "search";

const SPEC = {
  aws: { autoScalingGroup: GROUP, warmPool: { maxPreparedCapacity: 1, reuseOnScaleIn: true } },
  autoscaling: { maxSize: 1, engine: "ClusterAutoscaler" },
};

const SERVICE = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

/** The two requests that this chapter sends in cluster-autoscaler's stead, each named after its method. */
const REQUESTS = `syntax = "proto3";
  message NodeGroupIncreaseSize { int32 delta = 1; string id = 2; }
  message NodeGroupDeleteNodes { repeated Node nodes = 1; string id = 2; }
  message Node { string providerID = 1; string name = 2; }`;

async function call({ externalgrpc }: Stage, method: string, request: object): Promise<void> {
  const type = protobuf.parse(REQUESTS).root.lookupType(method);
  const encode = (message: object): Buffer => Buffer.from(type.encode(message).finish());
  const client = new Client(externalgrpc, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const send = promisify((done: (error: Error | null) => void) =>
    client.makeUnaryRequest(`${SERVICE}/${method}`, encode, String, { id: GROUP, ...request }, done),
  );
  await send().finally(() => client.close());
}

/** Resolves to the group's one machine, once it is in this phase. */
function untilMachineIs(stage: Stage, phase: "warm" | "ready"): Promise<string> {
  const { sandbox } = stage;
  return stage.until(`the machine of ${GROUP} to be ${phase}`, async () => {
    const { status } = (await sandbox.cluster.kube.get(NODE_GROUPS, GROUP)) ?? {};
    return status?.[phase] === 1 && sandbox.aws.instances(GROUP)[0]?.id;
  });
}

export const autoscaler: Chapter = {
  title: "The stock cluster-autoscaler gets a warm pool, with reuse",
  async prepare(stage) {
    const { sandbox } = stage;
    const userData = await gatedUserData(sandbox);
    await createAutoScalingGroup(sandbox.cloudEnv(), GROUP, { size: 0, userData });
    await stage.apply(nodeGroup(GROUP, SPEC));
    const id = await untilMachineIs(stage, "warm");
    const expectSame = (other: string): void => {
      if (other !== id) throw new Error(`The group has the machine ${other} instead of ${id}.`);
    };

    return async () => {
      stage.say(
        `"${GROUP}" has no node, and ${id} in its pool. The tour plays cluster-autoscaler, over gRPC.`,
      );
      await call(stage, "NodeGroupIncreaseSize", { delta: 1 });
      expectSame(await untilMachineIs(stage, "ready"));
      stage.say(`NodeGroupIncreaseSize: ${id} was started from the pool, and its Node is Ready.`);

      const { nodeName: name, providerId: providerID } = sandbox.host.find(id)?.spec ?? {};
      await call(stage, "NodeGroupDeleteNodes", { nodes: [{ name, providerID }] });
      expectSame(await untilMachineIs(stage, "warm"));
      stage.say(
        `NodeGroupDeleteNodes: ${id} is back in the pool. The AWS provider would have terminated it.`,
      );
    };
  },
};
