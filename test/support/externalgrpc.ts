import { fileURLToPath } from "node:url";
import { freePort } from "../../src/sandbox/ports.ts";
import type { startSandbox } from "./sandbox.ts";
import { outsideTool } from "./tools.ts";

const SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";
const PROTOS = fileURLToPath(new URL("../../src/externalgrpc/protos", import.meta.url));

export const freeAddress = async () => `127.0.0.1:${await freePort()}`;

export const referenceTo = ({ metadata, spec }) => ({ name: metadata.name, providerID: spec.providerID });

/** Calls as cluster-autoscaler does, through grpcurl. A refusal rejects with its status and message. */
export function autoscalerAt(
  { output }: Pick<Awaited<ReturnType<typeof startSandbox>>, "output">,
  address: string,
  transport = ["-plaintext", "-connect-timeout", "60"],
) {
  const call = async (method: string, request: object = {}) => {
    const schema = ["-import-path", PROTOS, "-proto", "externalgrpc.proto", "-emit-defaults"];
    const args = [...transport, ...schema, "-d", JSON.stringify(request)];
    return JSON.parse(await output(await outsideTool("grpcurl"), [...args, address, `${SERVICE}/${method}`]));
  };
  return {
    call,
    group: async (id: string) => (await call("NodeGroups")).nodeGroups.find((group) => group.id === id),
    owner: async (node: object) => (await call("NodeGroupForNode", { node })).nodeGroup.id,
    target: async (id: string) => (await call("NodeGroupTargetSize", { id })).targetSize,
    instances: async (id: string) => (await call("NodeGroupNodes", { id })).instances,
    increase: (id: string, delta: number) => call("NodeGroupIncreaseSize", { id, delta }),
    decrease: (id: string, delta: number) => call("NodeGroupDecreaseTargetSize", { id, delta }),
    remove: (id: string, ...nodes: object[]) => call("NodeGroupDeleteNodes", { id, nodes }),
  };
}
