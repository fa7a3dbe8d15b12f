import { AutoScalingClient } from "@aws-sdk/client-auto-scaling";
import { EC2Client } from "@aws-sdk/client-ec2";
import { EKSClient } from "@aws-sdk/client-eks";
import type { PricingClient } from "@aws-sdk/client-pricing";
import { SQSClient } from "@aws-sdk/client-sqs";
import { type Clock, SECOND } from "../../../runtime/time.ts";
import { type CloudAccess, NotLeaderError } from "../../access.ts";
import { egressAgent } from "../../egress.ts";
import { awsErrorOf, explainFailure, isThrottle } from "./errors.ts";
import { Pacer } from "./pacer.ts";
import { ReadCache } from "./read-cache.ts";

export interface AwsOptions {
  region?: string;
  endpoint?: string;
}

type Stack = AutoScalingClient["middlewareStack"];

const isRead = (action: string): boolean => /:(Describe|Get|List)/.test(action);

function actionOf(service: string, commandName = ""): string {
  return `${service}:${commandName.replace(/(Batch)?Command$/, "")}`;
}

function addWriteGuard(stack: Stack, service: string, access: CloudAccess): void {
  const sent = new WeakSet<object>();
  stack.add(
    (next, call) => async (args) => {
      const action = actionOf(service, call.commandName);
      if (access.dryRun && !isRead(action)) {
        access.log.info({ input: args.input }, `Dry run: would call ${action}`);
        return { response: undefined, output: { $metadata: {} } };
      }
      const started = performance.now();
      const report = (error?: string): void =>
        access.observe({ cloud: "aws", action, ms: performance.now() - started, error });
      try {
        const result = await next(args);
        report();
        return result;
      } catch (cause) {
        if (cause instanceof NotLeaderError) throw cause;
        const error = explainFailure(action, cause, sent.has(call));
        report(awsErrorOf(error)?.code ?? "NoCredentials");
        throw error;
      }
    },
    { step: "initialize", priority: "high" },
  );
  // Last of all, and on each retry: fetching credentials or backing off can outlast the lease.
  stack.add(
    (next, call) => (args) => {
      if (!isRead(actionOf(service, call.commandName))) access.guard();
      sent.add(call);
      return next(args);
    },
    { step: "deserialize", priority: "high" },
  );
}

/** Each attempt of a read waits its turn. Writes do not wait: a hook or a size must not queue behind listings. */
function pace(stack: Stack, service: string, pacer: Pacer): void {
  stack.add(
    (next, { commandName }) =>
      async (args) => {
        if (isRead(actionOf(service, commandName))) await pacer.turn();
        try {
          return await next(args);
        } catch (error) {
          if (isThrottle(error)) pacer.slowDown();
          throw error;
        }
      },
    { step: "finalizeRequest", priority: "low" },
  );
}

const AT_AWS = /\.(amazonaws\.com|api\.aws)(:\d+)?\/?$/;

/** From the SDK's variables and its config file. */
const configuredEndpoint = async ({ config }: { config: object }): Promise<string | undefined> =>
  (config as EC2Client["config"]).serviceConfiguredEndpoint?.();

/** In the commercial partition, the Price List API is served from three regions, and answers for all. */
function pricingRegionFor(region: string): string {
  if (region.startsWith("eu-")) return "eu-central-1";
  return region.startsWith("ap-") ? "ap-south-1" : "us-east-1";
}

/** The SDK's clients. None looks for credentials or a region before its first call. */
export class Aws {
  readonly autoScaling: AutoScalingClient;
  /** For calls that change a group's size: a retry could subtract twice. */
  readonly autoScalingOnce: AutoScalingClient;
  readonly ec2: EC2Client;
  readonly eks: EKSClient;
  readonly sqs: SQSClient;
  /** Loaded at the first call. */
  readonly pricing: () => Promise<PricingClient>;
  readonly clock: Clock;
  readonly cache: ReadCache;

  constructor(access: CloudAccess, { region, endpoint }: AwsOptions = {}) {
    this.clock = access.clock;
    this.cache = new ReadCache(access);
    // AWS throttles each service apart.
    const pacers = new Map<string, Pacer>();
    const config = ({ timeoutSeconds = 10, keepAlive = true } = {}): object => ({
      region: region || undefined,
      endpoint: endpoint || undefined,
      requestHandler: {
        httpAgent: { keepAlive },
        httpsAgent: egressAgent({ keepAlive }) ?? { keepAlive },
        connectionTimeout: 5 * SECOND,
        requestTimeout: timeoutSeconds * SECOND,
        throwOnRequestTimeout: true,
      },
    });
    const withMiddleware = <Client extends { middlewareStack: unknown }>(
      service: string,
      client: Client,
    ): Client => {
      addWriteGuard(client.middlewareStack as Stack, service, access);
      const pacer = pacers.get(service) ?? new Pacer();
      pacers.set(service, pacer);
      pace(client.middlewareStack as Stack, service, pacer);
      return client;
    };
    this.autoScaling = withMiddleware("autoscaling", new AutoScalingClient(config()));
    // An idle connection can be closed just as a call goes out, which would leave its outcome unknown.
    const once = { ...config({ keepAlive: false }), maxAttempts: 1 };
    this.autoScalingOnce = withMiddleware("autoscaling", new AutoScalingClient(once));
    this.ec2 = withMiddleware("ec2", new EC2Client(config({ timeoutSeconds: 30 })));
    this.eks = withMiddleware("eks", new EKSClient(config()));
    this.eks.middlewareStack.add(
      (next, { commandName }) =>
        (args) =>
          next(args).finally(() => isRead(actionOf("eks", commandName)) || this.cache.forget("eks:")),
      { step: "initialize" },
    );
    // A long poll is silent for 20 s. A queue's URL must not lead past the endpoint that the user set.
    this.sqs = withMiddleware(
      "sqs",
      new SQSClient({ ...config({ timeoutSeconds: 30 }), useQueueUrlAsEndpoint: false }),
    );

    const newPricing = async (): Promise<PricingClient> => {
      const { PricingClient } = await import("./pricing-sdk.ts");
      const { region: ownRegion, credentials } = this.ec2.config;
      const options = { ...config(), region: pricingRegionFor(await ownRegion()), credentials };
      const plain = new PricingClient(options);
      if (endpoint || (await configuredEndpoint(plain))) return withMiddleware("pricing", plain);
      // Whoever points the other services away from AWS expects no call to reach it.
      const others = await Promise.all(
        [this.ec2, this.autoScaling, this.eks, this.sqs].map(configuredEndpoint),
      );
      const standIn = others.find((url) => url && !AT_AWS.test(url));
      return withMiddleware(
        "pricing",
        standIn ? new PricingClient({ ...options, endpoint: standIn }) : plain,
      );
    };
    let pricing: Promise<PricingClient> | undefined;
    this.pricing = () => {
      pricing ??= newPricing();
      return pricing;
    };
  }
}
