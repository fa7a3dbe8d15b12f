import { uptime } from "node:os";
import { SPOT_NOTICE_MS } from "../../../api/termination.ts";
import { messageOf, UsageError } from "../../../runtime/errors.ts";
import { readLimited } from "../../../runtime/files.ts";
import type { Log } from "../../../runtime/log.ts";
import { type Values, warnUnused } from "../../../runtime/settings.ts";
import { type Clock, SECOND } from "../../../runtime/time.ts";
import type { DrainValues } from "../../../termination/settings.ts";
import { required } from "../../metadata-http.ts";
import {
  type Identity,
  type LocalMachine,
  malformed,
  parseJson,
  type Source,
} from "../../metadata-source.ts";
import { MAX_HEARTBEAT_SECONDS } from "../settings.ts";
import { hookSteps } from "./hook-steps.ts";
import { Imds } from "./imds.ts";
import { lifecycleSource } from "./lifecycle.ts";
import { maintenanceSource } from "./maintenance.ts";
import { rebalanceSource } from "./rebalance.ts";
import { hookSettings, queueOnlySettings, settings } from "./settings.ts";
import { spotSource } from "./spot.ts";

export { settings };

type Flags = Values<typeof settings> & DrainValues;

const INSTANCE_ID = /^i-\w+$/;
const DOCUMENT = "dynamic/instance-identity/document";
const FACTS = ["instance-id", "instance-life-cycle", "local-hostname", "public-hostname", "public-ipv4"];

async function identify(imds: Imds): Promise<Identity> {
  const paths = [DOCUMENT, ...FACTS.map((name) => `meta-data/${name}`)];
  const [document = "{}", id, lifecycle, LocalHostname, PublicHostname, PublicIP] = await Promise.all(
    paths.map((path) => imds.get(path)),
  );
  const fields = parseJson(DOCUMENT, document);
  const field = (name: string): string | undefined =>
    typeof fields[name] === "string" ? fields[name] : undefined;
  const instanceId = required("instance-id", field("instanceId") ?? id);
  if (!INSTANCE_ID.test(instanceId)) throw malformed("instance-id", instanceId);
  const details = {
    AccountId: field("accountId"),
    InstanceType: field("instanceType"),
    LocalIP: field("privateIp"),
    AvailabilityZone: field("availabilityZone"),
    Region: field("region"),
    InstanceLifeCycle: lifecycle,
    LocalHostname,
    PublicHostname,
    PublicIP,
  };
  return { cloud: "aws", id: instanceId, instanceId, lifecycle, details };
}

function bootTime(file: string, clock: Clock): number {
  try {
    const seconds = file ? Number.parseFloat(readLimited(file).toString()) : uptime();
    if (Number.isNaN(seconds)) throw new Error("it does not start with a number of seconds");
    return clock.now() - seconds * SECOND;
  } catch (error) {
    throw new UsageError(`Invalid --uptime-from-file ${file}: ${messageOf(error)}.`);
  }
}

function sourcesOf(flags: Flags, imds: Imds, log: Log): Source[] {
  const graceMs = flags.nodeTerminationGracePeriod * SECOND;
  const bootedAt = bootTime(flags.uptimeFromFile, imds.clock);
  return [
    flags.enableSpotInterruptionDraining &&
      spotSource(imds, graceMs > 0 && graceMs < SPOT_NOTICE_MS ? graceMs : undefined),
    flags.enableAsgLifecycleDraining && lifecycleSource(imds, log),
    (flags.enableRebalanceDraining || flags.enableRebalanceMonitoring) &&
      rebalanceSource(imds, flags.enableRebalanceDraining ? "drain" : "cordon"),
    flags.enableScheduledEventDraining &&
      maintenanceSource(imds, { leadMs: flags.maintenanceLeadTime || undefined, bootedAt }),
  ].flatMap((source) => source || []);
}

function stepsOf(flags: Flags, imds: Imds, log: Log): LocalMachine["stepsFor"] {
  if (!flags.completeLifecycleHook || flags.dryRun) return undefined;
  const options = {
    name: flags.completeLifecycleHook,
    region: flags.awsRegion,
    endpoint: flags.awsEndpoint,
    heartbeatMs: (flags.heartbeatInterval ?? 10) * SECOND,
    heartbeatForMs: (flags.heartbeatUntil ?? MAX_HEARTBEAT_SECONDS) * SECOND,
    delayMs: (flags.completeLifecycleActionDelaySeconds ?? 0) * SECOND,
    identify: () => identify(imds),
    log,
  };
  return (notice, signal) => hookSteps(options, notice, signal);
}

function warnOfUnusedFlags(flags: Flags, given: ReadonlySet<string>, log: Log): void {
  const { metadataTries, enableSqsTerminationDraining } = settings;
  const queue = {
    ...queueOnlySettings,
    ...(flags.enableSqsTerminationDraining && { enableSqsTerminationDraining }),
  };
  warnUnused(queue, given, 'queue mode is part of "nodetide controller"', log);
  warnUnused({ metadataTries }, given, "the metadata service is tried until it answers", log);
  // The platform sets AWS_REGION for its own reasons.
  const { awsRegion: _, ...hookOnly } = hookSettings;
  if (!flags.completeLifecycleHook) warnUnused(hookOnly, given, "it needs --complete-lifecycle-hook", log);
}

export function setUp(
  flags: Flags,
  { log, clock }: { log: Log; clock: Clock },
  given: ReadonlySet<string>,
): LocalMachine {
  warnOfUnusedFlags(flags, given, log);
  const imds = new Imds(flags.metadataUrl, clock);
  return {
    identify: () => identify(imds),
    sources: sourcesOf(flags, imds, log),
    instanceIdPattern: INSTANCE_ID,
    isAddressGiven: given.has("metadataUrl"),
    labelOptions: { eksctl: flags.eksctlLabels },
    stepsFor: stepsOf(flags, imds, log),
  };
}
