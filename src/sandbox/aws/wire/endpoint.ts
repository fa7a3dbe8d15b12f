import { randomUUID } from "node:crypto";
import type { IncomingMessage, RequestListener } from "node:http";
import { text } from "node:stream/consumers";
import { messageOf } from "../../../runtime/errors.ts";
import { type Api, LostReply } from "../api.ts";
import { REGION } from "../catalog.ts";
import { AwsError, notModelled } from "../errors.ts";
import { eksProtocol, jsonProtocol, sqsProtocol } from "./json.ts";
import type { Protocol, Reply } from "./protocol.ts";
import { ec2Protocol, queryProtocol } from "./query.ts";

const PROTOCOLS = new Map<string, Protocol>([
  ["autoscaling", queryProtocol("http://autoscaling.amazonaws.com/doc/2011-01-01/")],
  ["ec2", ec2Protocol],
  ["eks", eksProtocol],
  ["events", jsonProtocol("1.1")],
  ["pricing", jsonProtocol("1.1")],
  ["sns", queryProtocol("http://sns.amazonaws.com/doc/2010-03-31/")],
  ["sqs", sqsProtocol],
  ["ssm", jsonProtocol("1.1")],
  ["sts", queryProtocol("https://sts.amazonaws.com/doc/2011-06-15/")],
]);
const FALLBACK = queryProtocol("");

/** The signature is not verified; its scope alone says who calls which service. */
function scopeOf({ headers }: IncomingMessage): { caller?: string; region?: string; service?: string } {
  const [, caller, region, service] =
    /Credential=([^/]+)\/\d+\/([^/]+)\/([^/]+)/.exec(headers.authorization ?? "") ?? [];
  return { caller, region, service };
}

async function answer(
  api: Api,
  request: IncomingMessage,
  signal: AbortSignal,
): Promise<Reply & { status: number }> {
  const { caller, region, service = "" } = scopeOf(request);
  const protocol = PROTOCOLS.get(service) ?? FALLBACK;
  const requestId = randomUUID();
  try {
    const body = await text(request);
    if (!caller) {
      throw new AwsError("MissingAuthenticationToken", "Request is missing Authentication Token", 403);
    }
    if (!PROTOCOLS.has(service)) throw notModelled(`the service "${service}"`);
    if (region !== REGION) throw notModelled(`the region "${region}", only ${REGION}`);
    const { action, params } = protocol.decode(request, body);
    const result = await api.serve({ service, action, params, caller, signal });
    return { status: 200, ...protocol.encode(result, action, requestId) };
  } catch (error) {
    if (error instanceof LostReply) throw error;
    const refusal =
      error instanceof AwsError ? error : new AwsError("InternalFailure", messageOf(error), 500);
    return { status: refusal.status, ...protocol.encodeError(refusal, requestId) };
  }
}

/** Serves every service on one port. */
export function endpoint(api: Api): RequestListener {
  return (request, response) => {
    const connection = new AbortController();
    response.once("close", () => connection.abort());
    answer(api, request, connection.signal).then(
      ({ status, headers, body }) => response.writeHead(status, headers).end(body),
      () => response.destroy(),
    );
  };
}
