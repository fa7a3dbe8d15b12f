import { LABELS } from "./marks.ts";
import type { Node } from "./objects.ts";

export type ProviderId =
  { cloud: "aws"; id: string; zone?: string } | { cloud: "gcp"; id: string; zone: string; project: string };

const AWS = /^(?:aws:\/{2,4}(?:([a-z0-9-]+)\/)?)?(i-[0-9a-f]{8,17})$/;
const GCP = /^gce:\/\/([^/]+)\/([a-z0-9-]+)\/([a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)$/;

/** Undefined for an empty id, for Fargate, and for any scheme that is not an EC2 or Compute Engine machine. */
export function parseProviderId(text = ""): ProviderId | undefined {
  const [, awsZone, instanceId] = AWS.exec(text) ?? [];
  if (instanceId) return { cloud: "aws", id: instanceId, zone: awsZone };
  const [, project, zone, name] = GCP.exec(text) ?? [];
  return project && zone && name ? { cloud: "gcp", id: name, zone, project } : undefined;
}

/** One spelling for each machine: AWS ids come in several, and a GCE name is unique only in its zone. */
export function machineKey(providerId: string | undefined): string | undefined {
  const parsed = parseProviderId(providerId);
  return parsed?.cloud === "aws" ? parsed.id : parsed && providerId;
}

/** The instance id that a Node claims where its providerID names no machine. Its agent reads it from the machine. */
const claimedId = ({ metadata: { name, labels = {} } }: Node): string =>
  labels[LABELS.instanceId] ?? labels[LABELS.eksctlInstanceId] ?? name.split(".")[0] ?? name;

/** By its providerID, else by its label, else by its name, which may be an instance id or a VM's name. */
export const machineKeyOf = (node: Node): string => machineKey(node.spec?.providerID) ?? claimedId(node);

/** Nothing but its name and addresses could tell which machine it is. */
export const isUnidentified = ({ metadata, spec }: Node): boolean =>
  !machineKey(spec?.providerID) && !metadata.labels?.[LABELS.instanceId];
