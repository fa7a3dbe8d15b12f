import { GCE_LABELS } from "../api/gce-marks.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { Compute } from "../cloud/gcp/compute.ts";
import { eachOf } from "../runtime/collections.ts";
import { CloudReads } from "./cloud-reads.ts";
import type { Finding } from "./finding.ts";

/** Makes the read calls that each GCP NodeGroup leads to. */
export async function checkGcp(compute: Compute, groups: readonly NodeGroup[]): Promise<Finding[]> {
  const reads = new CloudReads("GCP");
  await eachOf(groups, 4, async ({ metadata: { name }, spec: { gcp } }) => {
    if (!gcp) return;
    const place = { project: gcp.project, zone: gcp.zones[0] ?? "" };
    await reads.attempt(`group ${name}`, () =>
      compute.listVms(place, `(labels.${GCE_LABELS.group} = "${name}")`),
    );
    await reads.attempt(`group ${name}`, async () => {
      const { properties } = await compute.getTemplate(gcp.project, gcp.instanceTemplate);
      await compute.getMachineType(place, properties.machineType);
    });
  });
  return reads.findings();
}
