import { nodeGroupCrd } from "../api/crd.ts";
import type { KubeObject } from "../api/objects.ts";
import { APPLY_CRD, fieldsOnlyIn, type Schema, whyOlder } from "../cluster/crd-schema.ts";
import type { KubeClient } from "../kube/client.ts";
import { resource } from "../kube/resources.ts";
import { about, type Finding } from "../providers/checks.ts";
import { VERSION } from "../runtime/version.ts";
import { someOf } from "../runtime/words.ts";

interface Crd extends KubeObject {
  spec: { versions: { name: string; served: boolean; schema?: { openAPIV3Schema?: Schema } }[] };
}

const CRDS = resource<Crd>("apiextensions.k8s.io/v1", "CustomResourceDefinition");

/** `needed` is false where only agents, or queue mode, run. */
export async function checkCrd(kube: KubeClient, needed: boolean): Promise<Finding> {
  const { metadata, spec } = nodeGroupCrd() as Crd;
  const { ok, warning, error, skipped } = about("crd", metadata.name);
  let installed: Crd | undefined;
  try {
    installed = await kube.get(CRDS, metadata.name);
  } catch (failure) {
    return skipped(failure);
  }
  if (!installed) {
    return needed
      ? error("The NodeGroup CRD is not installed.", APPLY_CRD)
      : ok("There is no CRD, and interruptions need none.");
  }
  if (installed.metadata.deletionTimestamp) {
    const fix = 'If no controller runs to finalize them, run "nodetide release".';
    return warning("The CRD is being deleted, and waits for its NodeGroups.", fix);
  }
  const [ours] = spec.versions;
  const theirs = installed.spec.versions.find(({ name, served }) => served && name === ours?.name);
  if (!theirs) return error(`The CRD does not serve version ${ours?.name}.`, APPLY_CRD);

  const [wanted, present] = [ours?.schema?.openAPIV3Schema, theirs.schema?.openAPIV3Schema];
  const older = whyOlder(present);
  if (older) return error(older, `Helm never upgrades a CRD, so: ${APPLY_CRD}`);
  const unknown = fieldsOnlyIn(present, wanted);
  return unknown.length > 0
    ? warning(`The CRD is newer than nodetide ${VERSION}: it has ${someOf(unknown)}.`, "Upgrade nodetide.")
    : ok(`The CRD has the fields of nodetide ${VERSION}.`);
}
