// Features that a kubelet declares on its Node, and that the scheduler matches against a pod's spec.

import type { Node, Pod } from "../api/objects.ts";
import { NONE } from "./memo.ts";
import type { Container, PodSpec } from "./resources.ts";

export const declaredBy = (node: Node): string[] | undefined =>
  (node.status as { declaredFeatures?: string[] } | undefined)?.declaredFeatures;

export const restartsAll = ({ restartPolicyRules }: Container): boolean =>
  restartPolicyRules?.some(({ action }) => action === "RestartAllContainers") ?? false;

export const hasOwnUsersOnHostNetwork = (spec: PodSpec): boolean =>
  spec.hostNetwork === true && spec.hostUsers === false;

const NEEDED_BY: Record<string, (spec: PodSpec) => boolean> = {
  RestartAllContainersOnContainerExits: (spec) =>
    spec.containers.some(restartsAll) || (spec.initContainers?.some(restartsAll) ?? false),
  UserNamespacesHostNetworkSupport: hasOwnUsersOnHostNetwork,
};

/** These have no bearing on where a pod may start. */
const NEVER_NEEDED = new Set([
  "ExtendWebSocketsToKubelet",
  "GuaranteedQoSPodCPUResize",
  "InPlacePodLevelResourcesVerticalScaling",
  "InPlacePodVerticalScalingInitContainers",
]);

const KNOWN = Object.entries(NEEDED_BY);

export function featuresOf(spec: PodSpec): readonly string[] {
  let features: readonly string[] = NONE;
  for (const [name, isNeeded] of KNOWN) if (isNeeded(spec)) features = [...features, name];
  return features;
}

export class Features {
  /** False where no Node declares any, so that the scheduler asks for none. */
  readonly inUse: boolean;
  readonly #unknownByNode = new Map<string | undefined, string[]>();

  constructor(nodes: readonly Node[]) {
    const counts = new Map<string, number>();
    for (const name of nodes.flatMap((node) => declaredBy(node) ?? []))
      counts.set(name, (counts.get(name) ?? 0) + 1);
    this.inUse = counts.size > 0;
    const mayMatter = (name: string): boolean =>
      counts.get(name) !== nodes.length && !NEVER_NEEDED.has(name) && !Object.hasOwn(NEEDED_BY, name);
    for (const node of nodes) {
      const unknown = declaredBy(node)?.filter(mayMatter);
      if (unknown?.length) this.#unknownByNode.set(node.metadata.name, unknown);
    }
  }

  /** Each release adds features. A running pod is taken to need those of its node that we do not know. */
  presumedFor(pod: Pod): string[] | undefined {
    return this.inUse ? this.#unknownByNode.get(pod.spec?.nodeName) : undefined;
  }
}

/** A node that is only planned is taken to have them all. */
export const missingFeature = (features: readonly string[], node: Node | undefined): string | undefined =>
  node && features.length > 0 ? features.find((name) => !declaredBy(node)?.includes(name)) : undefined;

export const describeFeature = (name: string): string =>
  `${Object.hasOwn(NEEDED_BY, name) ? "needs" : "may need"} the node feature ${name}`;
