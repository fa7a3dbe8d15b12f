import { fileURLToPath } from "node:url";
import { Client, credentials } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { SECOND } from "../../src/runtime/time.ts";

const PROTO = fileURLToPath(new URL("../../src/externalgrpc/protos/externalgrpc.proto", import.meta.url));
const SERVICE = protobuf.loadSync(PROTO).lookupService("CloudProvider").resolveAll();

/** As long as cluster-autoscaler waits. */
const PATIENCE_MS = 5 * SECOND;
const OPTIONS = { "grpc.enable_http_proxy": 0, "grpc.max_reconnect_backoff_ms": SECOND };

/** Calls one replica's externalgrpc server. A process for each call, as with grpcurl, would starve the soak. */
export function providerAt(address: string) {
  const client = new Client(address, credentials.createInsecure(), OPTIONS);
  return {
    close: () => client.close(),
    call(method: string, request: object) {
      const { resolvedRequestType: input, resolvedResponseType: output } = SERVICE.methods[method];
      return new Promise((resolve, reject) =>
        client.makeUnaryRequest(
          `/${SERVICE.fullName.slice(1)}/${method}`,
          (message) => Buffer.from(input.encode(input.fromObject(message)).finish()),
          (bytes) => output.toObject(output.decode(bytes), { defaults: true, enums: String }),
          request,
          { deadline: Date.now() + PATIENCE_MS },
          (error, answer) => (error ? reject(error) : resolve(answer)),
        ),
      );
    },
  };
}
