import type { status } from "@grpc/grpc-js";

/** An error with a gRPC status. cluster-autoscaler copies the message into its log and Events. */
export class Refusal extends Error {
  readonly code: keyof typeof status;

  constructor(code: Refusal["code"], message: string) {
    super(message);
    this.code = code;
  }
}
