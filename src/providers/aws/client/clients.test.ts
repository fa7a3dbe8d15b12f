import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { DescribeAutoScalingGroupsCommand, SetDesiredCapacityCommand } from "@aws-sdk/client-auto-scaling";
import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../../runtime/log.ts";
import { directAccess } from "../../access.ts";
import { Aws } from "./clients.ts";
import { mayHaveActed } from "./errors.ts";

test("a call that is sent only once never takes a connection that has been idle", async () => {
  const sockets = new Set();
  const server = createServer(({ socket }, response) => {
    sockets.add(socket);
    response.end("<SetDesiredCapacityResponse/>");
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  vi.stubEnv("AWS_ACCESS_KEY_ID", "id");
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "key");
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const aws = new Aws(directAccess(silentLog), { region: "us-east-1", endpoint });

  async function connectionsOf(client) {
    sockets.clear();
    for (const DesiredCapacity of [1, 2, 3]) {
      await client.send(new SetDesiredCapacityCommand({ AutoScalingGroupName: "a", DesiredCapacity }));
    }
    return sockets.size;
  }
  expect(await connectionsOf(aws.autoScaling)).toBe(1);
  expect(await connectionsOf(aws.autoScalingOnce)).toBe(3);
});

/** Answers every service, STS and the Pod Identity agent included, on loopback. */
async function awsAnswering(answer) {
  const arrivals = [];
  const server = createServer((_, response) => {
    arrivals.push(performance.now());
    const [status, code, message] = answer(arrivals.length);
    const error = `<ErrorResponse><Error><Code>${code}</Code><Message>${message}</Message></Error></ErrorResponse>`;
    response.writeHead(status).end(status === 200 ? "<Response/>" : error);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.close().closeAllConnections();
    vi.unstubAllEnvs();
  });
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  vi.stubEnv("AWS_ENDPOINT_URL", endpoint);
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  vi.stubEnv("AWS_ACCESS_KEY_ID", "id");
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "key");
  const aws = new Aws(directAccess(silentLog), { region: "us-east-1", endpoint });
  const resize = () =>
    aws.autoScalingOnce
      .send(new SetDesiredCapacityCommand({ AutoScalingGroupName: "a", DesiredCapacity: 1 }))
      .catch((error) => error);
  return { aws, endpoint, arrivals, resize };
}

function useIrsa() {
  vi.stubEnv("AWS_ACCESS_KEY_ID", undefined);
  vi.stubEnv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/nodetide");
  vi.stubEnv("AWS_WEB_IDENTITY_TOKEN_FILE", fileURLToPath(import.meta.url));
}

test.each([
  [
    403,
    "AccessDenied",
    "Not authorized to perform sts:AssumeRoleWithWebIdentity",
    /trust policy.*service account/,
  ],
  [400, "InvalidIdentityToken", "No OpenIDConnect provider found in your account", /OIDC provider/],
])("STS's %i %s is blamed on the role, in AWS's words", async (status, code, text, fix) => {
  const { resize } = await awsAnswering(() => [status, code, text]);
  useIrsa();
  const { reason, message } = await resize();
  expect(reason).toBe("NoCredentials");
  expect(message).toContain(`role/nodetide: "${text}"`);
  expect(message).toMatch(fix);
});

test("a call that found STS down has not acted", async () => {
  const { resize } = await awsAnswering(() => [500, "InternalFailure", "down"]);
  useIrsa();
  const error = await resize();
  expect(error.message).toMatch(/SetDesiredCapacity was not sent, as STS/);
  expect(mayHaveActed(error)).toBe(false);
});

test("a Pod Identity agent that gives nothing is named", async () => {
  const { resize, endpoint } = await awsAnswering(() => [404, "NotFound", ""]);
  vi.stubEnv("AWS_ACCESS_KEY_ID", undefined);
  vi.stubEnv("AWS_CONTAINER_CREDENTIALS_FULL_URI", `${endpoint}/v1/credentials`);
  expect(await resize()).toMatchObject({
    reason: "NoCredentials",
    message: expect.stringContaining("eks-pod-identity-agent add-on"),
  });
});

test.each([
  ["is not authorized to perform: autoscaling:SetDesiredCapacity", /Allow it in the IAM policy/],
  ["is not authorized to perform: iam:PassRole", /iam:PassRole"$/],
  ["with an explicit deny in a service control policy", /service control policy"$/],
])("a denial that says %j gets advice that would help", async (text, expected) => {
  const { resize } = await awsAnswering(() => [403, "AccessDenied", `User: a ${text}`]);
  expect(await resize()).toMatchObject({
    reason: "PermissionDenied",
    message: expect.stringMatching(expected),
  });
});

test("a throttled size call is not repeated, and spaces out the reads that follow", async () => {
  const { aws, arrivals, resize } = await awsAnswering((nth) =>
    nth === 1 ? [400, "Throttling", "Rate exceeded"] : [200],
  );
  const started = performance.now();
  expect((await resize()).code).toBe("Throttling");
  await Promise.all(
    Array.from({ length: 6 }, () => aws.autoScaling.send(new DescribeAutoScalingGroupsCommand({}))),
  );
  expect(arrivals).toHaveLength(7);
  expect(arrivals[6] - started).toBeGreaterThan(240);
});

// Nothing is sent: the client only says where it would call.
test.for([
  ["AWS_ENDPOINT_URL_EC2", { AWS_ENDPOINT_URL_EC2: "http://127.0.0.1:7" }],
  ["AWS_ENDPOINT_URL_AUTO_SCALING", { AWS_ENDPOINT_URL_AUTO_SCALING: "http://127.0.0.1:7" }],
  ["AWS_ENDPOINT_URL", { AWS_ENDPOINT_URL: "http://127.0.0.1:7" }],
  ["--aws-endpoint", {}, "http://127.0.0.1:7"],
  [
    "AWS_ENDPOINT_URL_PRICING",
    { AWS_ENDPOINT_URL_EC2: "http://127.0.0.1:8", AWS_ENDPOINT_URL_PRICING: "http://127.0.0.1:7" },
  ],
])("prices are asked for at %s", async ([, env, endpoint]) => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries({ AWS_ENDPOINT_URL: "", ...env })) vi.stubEnv(name, value);
  const { config } = await new Aws(directAccess(silentLog), { region: "eu-west-1", endpoint }).pricing();
  const port = config.endpoint
    ? (await config.endpoint()).port
    : new URL(await config.serviceConfiguredEndpoint()).port;
  expect([Number(port), await config.region()]).toEqual([7, "eu-central-1"]);
});
