import { CONDITIONS, failing } from "../../api/conditions.ts";
import { GCE_LABELS } from "../../api/gce-marks.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import { eachOf } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Values } from "../../runtime/settings.ts";
import type { CloudAccess } from "../access.ts";
import { about, type CloudCheck, CloudReads, type Finding, noRevision, priceFindings } from "../checks.ts";
import { Compute } from "./client/compute.ts";
import { ENABLE_CATALOG } from "./prices.ts";
import { gcpEndpoint } from "./settings.ts";
import { unofferedTypes } from "./vms/machine-types.ts";
import { imageFamilyOf } from "./vms/revision.ts";

const FIXES = {
  credentials:
    "Check this command's Application Default Credentials. In the cluster they come from Workload Identity.",
  permissions: "examples/gcp/role.yaml has the role.",
};

const anyOf = <T>(reads: Promise<T>[]): Promise<T> =>
  Promise.any(reads).catch(({ errors }) => Promise.reject(errors[0]));

/** A group works while one of its zones does, so this rejects only if none answers. */
async function checkZones(
  compute: Compute,
  name: string,
  spec: NonNullable<NodeGroup["spec"]["gcp"]>,
): Promise<Finding[]> {
  const { project, zones, instanceTemplate } = spec;
  const filter = `(labels.${GCE_LABELS.group} = "${name}")`;
  const listings = zones.map((zone) => compute.listVms({ project, zone }, filter));
  await anyOf(listings);
  const { machineType } = (await compute.getTemplate(project, instanceTemplate)).properties;
  const types = spec.machineTypes ?? [machineType];
  const answers = await Promise.allSettled(
    zones.map(async (zone, index) => {
      await listings[index];
      const found = await Promise.all(types.map((type) => compute.getMachineType({ project, zone }, type)));
      return types.filter((_, each) => found[each]);
    }),
  );
  if (answers.every((answer) => answer.status === "rejected")) throw answers[0]?.reason;
  const finding = about("groups", `group ${name}`);
  // A zone that cannot be read may offer it.
  const unknown = types.filter((type) =>
    answers.every((answer) => answer.status === "fulfilled" && !answer.value.includes(type)),
  );
  if (unknown.length > 0) return [finding.error(...unofferedTypes(spec, unknown))];
  const messages = answers.flatMap((answer, index) => {
    if (answer.status === "rejected") return `${zones[index]} cannot be read: ${messageOf(answer.reason)}`;
    return answer.value.length > 0 ? [] : `${zones[index]} does not offer ${types.join(" or ")}.`;
  });
  const problem = finding[messages.length < zones.length ? "warning" : "error"];
  return messages.map((message) => problem(message, "It gets no new VM. Check spec.gcp.zones."));
}

async function checkImageFamily(
  compute: Compute,
  { metadata, spec: { gcp, renewal } }: NodeGroup,
): Promise<Finding[]> {
  if (!gcp || !renewal?.outdated) return [];
  const { project, instanceTemplate, zones } = gcp;
  try {
    const named = imageFamilyOf(await compute.getTemplate(project, instanceTemplate), project);
    if (!named) return [];
    await compute.getFamilyImage(named.project, named.family);
    await anyOf(zones.map((zone) => compute.listDisks({ project, zone }, [metadata.name])));
    return [];
  } catch (error) {
    return [noRevision(metadata.name, messageOf(error).replace(/\.$/, ""), FIXES.permissions)];
  }
}

/** Makes the read calls that each GCP NodeGroup leads to. */
export async function checkGcp(compute: Compute, groups: readonly NodeGroup[]): Promise<Finding[]> {
  const reads = new CloudReads("GCP", FIXES);
  const findings = groups.flatMap((group) => {
    const unadopted = failing(group, CONDITIONS.adoption);
    const fix = "nodetide never deletes a VM that is not known to be this cluster's.";
    return unadopted ? about("groups", `group ${group.metadata.name}`).warning(unadopted.message, fix) : [];
  });
  let answered = false;
  await eachOf(groups, 4, async (group) => {
    const { name } = group.metadata;
    const { gcp } = group.spec;
    const found = gcp && (await reads.attempt(`group ${name}`, () => checkZones(compute, name, gcp)));
    answered ||= Boolean(found);
    if (found) findings.push(...found, ...(await checkImageFamily(compute, group)));
  });
  const failures: string[] = [];
  if (answered) await compute.probeRates().catch((error) => failures.push(messageOf(error)));
  const own = groups.filter(({ spec }) => spec.gcp);
  return [...reads.findings(), ...findings, ...priceFindings("GCP", own, failures, ENABLE_CATALOG)];
}

export const settings = { gcpEndpoint };

export function setUp(flags: Values<typeof settings>, access: CloudAccess): CloudCheck {
  const compute = new Compute(access, flags.gcpEndpoint);
  return ({ cache }) => checkGcp(compute, cache.groups.list());
}
