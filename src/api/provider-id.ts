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
