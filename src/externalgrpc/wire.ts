import type { MethodDefinition } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import source from "./protos/externalgrpc.proto";

const { root } = protobuf.parse(source, { keepCase: true });
const service = root.lookupService("CloudProvider");

function encoderOf(name: string): (message: object) => Buffer {
  const type = service.lookupType(name);
  return (message) => Buffer.from(type.encode(type.fromObject(message)).finish());
}

function decoderOf(name: string): (bytes: Buffer) => object {
  const type = service.lookupType(name);
  return (bytes) => type.toObject(type.decode(bytes), { defaults: true });
}

export const encodeNode = encoderOf("Node");

export const METHODS: Record<string, MethodDefinition<object, object>> = Object.fromEntries(
  service.methodsArray.map(({ name, requestType, responseType }) => [
    name,
    {
      path: `/${service.fullName.slice(1)}/${name}`,
      requestStream: false,
      responseStream: false,
      requestSerialize: encoderOf(requestType),
      requestDeserialize: decoderOf(requestType),
      responseSerialize: encoderOf(responseType),
      responseDeserialize: decoderOf(responseType),
    },
  ]),
);
