import type { Log } from "../../../runtime/log.ts";
import { required } from "../../metadata-http.ts";
import { type Identity, type Machine, malformed, parseJson, type Sighting } from "../../metadata-source.ts";
import { Imds } from "./imds.ts";
import { lifecycleSource } from "./lifecycle.ts";
import { type MaintenanceOptions, maintenanceSource } from "./maintenance.ts";
import { rebalanceSource } from "./rebalance.ts";
import { spotSource } from "./spot.ts";

/** A source that is left out is off. */
export interface AwsMachineOptions {
  url: string;
  spot?: { leadMs?: number };
  lifecycle?: boolean;
  rebalance?: Sighting["action"];
  maintenance?: MaintenanceOptions;
}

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
  if (!/^i-\w+$/.test(instanceId)) throw malformed("instance-id", instanceId);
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

export function awsMachine(options: AwsMachineOptions, log: Log): Machine {
  const { url, spot, lifecycle, rebalance, maintenance } = options;
  const imds = new Imds(url);
  const sources = [
    spot && spotSource(imds, spot.leadMs),
    lifecycle && lifecycleSource(imds, log),
    rebalance && rebalanceSource(imds, rebalance),
    maintenance && maintenanceSource(imds, maintenance),
  ];
  return { identify: () => identify(imds), sources: sources.flatMap((source) => source || []) };
}
