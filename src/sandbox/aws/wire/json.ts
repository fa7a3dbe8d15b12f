import { SECOND } from "../../../runtime/time.ts";
import { AwsError, notModelled } from "../errors.ts";
import type { Protocol, Reply } from "./protocol.ts";

function parse(body: string): object {
  try {
    return JSON.parse(body || "{}");
  } catch {
    throw new AwsError("SerializationException", "The request body is not JSON.");
  }
}

function jsonReply(value: unknown, type: string, headers: Record<string, string>): Reply {
  // Times travel as seconds since the epoch.
  const body = JSON.stringify(value, function (this: Record<string, unknown>, key, member) {
    const original = this[key];
    return original instanceof Date ? original.getTime() / SECOND : member;
  });
  return { headers: { "content-type": type, ...headers }, body };
}

function replies(type: string): Omit<Protocol, "decode"> {
  return {
    encode: (result, _, requestId) => jsonReply(result, type, { "x-amzn-requestid": requestId }),
    encodeError: ({ code, message }, requestId) =>
      jsonReply({ __type: code, message }, type, { "x-amzn-requestid": requestId, "x-amzn-errortype": code }),
  };
}

export function jsonProtocol(version: string): Protocol {
  return {
    ...replies(`application/x-amz-json-${version}`),
    decode({ headers }, body) {
      const action = String(headers["x-amz-target"]).split(".")[1];
      if (!action) throw notModelled("this service's Query protocol, only JSON");
      return { action, params: parse(body) };
    },
  };
}

const sqsJson = jsonProtocol("1.0");
const SQS_QUERY_CODES: Record<string, string> = {
  QueueDoesNotExist: "AWS.SimpleQueueService.NonExistentQueue",
  QueueNameExists: "QueueAlreadyExists",
};

/** SQS also gives each error the code that it had in the Query protocol. */
export const sqsProtocol: Protocol = {
  ...sqsJson,
  encodeError(error, requestId) {
    const { headers, body } = sqsJson.encodeError(error, requestId);
    const legacy = `${SQS_QUERY_CODES[error.code] ?? error.code};${error.status < 500 ? "Sender" : "Receiver"}`;
    return { headers: { ...headers, "x-amzn-query-error": legacy }, body };
  },
};

const EKS_ROUTES = Object.entries({
  CreateNodegroup: "POST /clusters/{clusterName}/node-groups",
  ListNodegroups: "GET /clusters/{clusterName}/node-groups",
  DescribeNodegroup: "GET /clusters/{clusterName}/node-groups/{nodegroupName}",
  DeleteNodegroup: "DELETE /clusters/{clusterName}/node-groups/{nodegroupName}",
  UpdateNodegroupConfig: "POST /clusters/{clusterName}/node-groups/{nodegroupName}/update-config",
  UpdateNodegroupVersion: "POST /clusters/{clusterName}/node-groups/{nodegroupName}/update-version",
  TagResource: "POST /tags/{resourceArn}",
  DescribeUpdate: "GET /clusters/{name}/updates/{updateId}",
}).map(([action, route]) => ({
  action,
  pattern: new RegExp(`^${route.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`),
}));

export const eksProtocol: Protocol = {
  ...replies("application/json"),
  decode({ method, url = "" }, body) {
    const [path, query] = url.split("?");
    for (const { action, pattern } of EKS_ROUTES) {
      const named = pattern.exec(`${method} ${path}`)?.groups;
      if (named) {
        return {
          action,
          params: { ...parse(body), ...Object.fromEntries(new URLSearchParams(query)), ...named },
        };
      }
    }
    throw notModelled(`the EKS call ${method} ${path}`);
  },
};
