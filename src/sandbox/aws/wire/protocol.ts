import type { IncomingMessage } from "node:http";
import type { AwsError } from "../errors.ts";

export interface Reply {
  headers: Record<string, string>;
  body: string;
}

/** Translates between one of AWS's wire formats and the shapes that the SDK shows. */
export interface Protocol {
  decode(request: IncomingMessage, body: string): { action: string; params: unknown };
  encode(result: unknown, action: string, requestId: string): Reply;
  encodeError(error: AwsError, requestId: string): Reply;
}
