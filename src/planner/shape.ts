import type { DaemonSet, LabelSelector, Pod } from "../api/objects.ts";
import { isDaemonSetPod, isMirrorPod } from "../api/pods.ts";
import { featuresOf } from "./features.ts";
import { BoundedCache, NONE, remember } from "./memo.ts";
import {
  type HostPort,
  hostPortsOf,
  labelOf,
  type NodeRule,
  nodeRulesOf,
  type Toleration,
} from "./node-rules.ts";
import { type Container, type PodSpec, type Request, type Requests, requestsOf } from "./resources.ts";
import { arePlacedAlike, placementSpec, trimPod } from "./trim.ts";

/** Which pods a rule counts, and over which node label. */
export interface PodTerm {
  /** Equal for equal terms. */
  key: string;
  topologyKey: string;
  selector: LabelSelector | undefined;
  namespaces: string[];
  namespaceSelector: LabelSelector | undefined;
}

export interface Spread {
  term: PodTerm;
  maxSkew: number;
  minDomains: number;
  honorsAffinity: boolean;
  honorsTaints: boolean;
}

/** A pod as the scheduler sees it. Replicas share one. */
export interface Shape {
  namespace: string;
  labels: Record<string, string>;
  /** False for DaemonSet and mirror pods, which go with their node. */
  movable: boolean;
  priority: number;
  requests: Requests;
  /** Equal for equal node rules, tolerations and features. */
  filter: string;
  /** A request that names a DeviceClass. */
  deviceClassResource: string | undefined;
  nodeRules: readonly NodeRule[];
  features: readonly string[];
  tolerations: readonly Toleration[];
  ports: readonly HostPort[];
  affinity: readonly PodTerm[];
  antiAffinity: readonly PodTerm[];
  spreads: readonly Spread[];
}

function podTerm(term: Omit<PodTerm, "key">): PodTerm {
  const { topologyKey, selector, namespaces, namespaceSelector } = term;
  return { key: JSON.stringify(term), topologyKey, selector, namespaces, namespaceSelector };
}

type AffinityRules = NonNullable<PodSpec["affinity"]>["podAffinity"];

/** The API server has already folded an affinity term's `matchLabelKeys` into its selector. */
function termsOf(rules: AffinityRules, namespace: string): readonly PodTerm[] {
  const terms = rules?.requiredDuringSchedulingIgnoredDuringExecution;
  if (!terms) return NONE;
  return terms.map(({ topologyKey, labelSelector, namespaces = [], namespaceSelector }) =>
    podTerm({
      topologyKey,
      selector: labelSelector,
      namespaces: namespaces.length === 0 && !namespaceSelector ? [namespace] : namespaces,
      namespaceSelector,
    }),
  );
}

function spreadsOf(spec: PodSpec, namespace: string, labels: Record<string, string>): readonly Spread[] {
  if (!spec.topologySpreadConstraints) return NONE;
  return spec.topologySpreadConstraints.map((each) => {
    const own = (each.matchLabelKeys ?? []).flatMap((key) => {
      const value = labelOf(labels, key);
      return value === undefined ? [] : [{ key, operator: "In", values: [value] }];
    });
    const selector = each.labelSelector && {
      matchLabels: each.labelSelector.matchLabels,
      matchExpressions: [...(each.labelSelector.matchExpressions ?? []), ...own],
    };
    const { topologyKey } = each;
    return {
      term: podTerm({ topologyKey, selector, namespaces: [namespace], namespaceSelector: undefined }),
      maxSkew: each.maxSkew,
      minDomains: each.minDomains ?? 1,
      honorsAffinity: each.nodeAffinityPolicy !== "Ignore",
      honorsTaints: each.nodeTaintsPolicy === "Honor",
    };
  });
}

const namesDeviceClass = ({ name }: Request): boolean =>
  name.startsWith("deviceclass.resource.kubernetes.io/");

const NO_LABELS: Record<string, string> = {};
const labelsOf = ({ metadata }: Pod): Record<string, string> => metadata.labels ?? NO_LABELS;

const tolerationKeys = new WeakMap<object, string>();
const filters = new BoundedCache<string>();

function filterOf({
  nodeRules,
  tolerations,
  features,
}: Pick<Shape, "nodeRules" | "tolerations" | "features">): string {
  const tolerated = remember(tolerationKeys, tolerations, JSON.stringify);
  if (nodeRules.length + features.length === 0) return tolerated;
  const filter = JSON.stringify([nodeRules, features]) + tolerated;
  // Equal strings that are one in memory are compared at no cost.
  return remember(filters, filter, () => filter);
}

function readShape(pod: Pod): Shape {
  const spec = placementSpec(pod);
  const { namespace = "default" } = pod.metadata;
  const { tolerations = NONE } = spec;
  const labels = labelsOf(pod);
  const requests = requestsOf(spec);
  const nodeRules = spec.nodeSelector || spec.affinity?.nodeAffinity ? nodeRulesOf(spec) : NONE;
  const features = featuresOf(spec);
  return {
    namespace,
    labels,
    movable: !isDaemonSetPod(pod) && !isMirrorPod(pod),
    priority: spec.priority ?? 0,
    requests,
    filter: filterOf({ nodeRules, tolerations, features }),
    deviceClassResource: requests.others.find(namesDeviceClass)?.name,
    nodeRules,
    features,
    tolerations,
    ports: hostPortsOf(spec),
    affinity: termsOf(spec.affinity?.podAffinity, namespace),
    antiAffinity: termsOf(spec.affinity?.podAntiAffinity, namespace),
    spreads: spreadsOf(spec, namespace, labels),
  };
}

const byPod = new WeakMap<Pod, Shape>();
const ownShape = (pod: Pod): Shape => remember(byPod, pod, () => readShape(pod));

/** The first pod that was seen with some containers, which trimmed replicas share. */
interface Sample {
  pod: Pod;
  shape: Shape;
  /** Those with the same containers and other labels. */
  others?: WeakMap<object, Sample>;
}

const samples = new WeakMap<object, Sample>();

function sampleBeside(first: Sample, pod: Pod): Sample {
  first.others ??= new WeakMap();
  const labels = labelsOf(pod);
  return remember(first.others, labels, () => {
    // A StatefulSet's pods differ in their labels alone, on which only a spread depends.
    const isAlike = first.shape.spreads.length === 0 && arePlacedAlike(first.pod, pod);
    return { pod, shape: isAlike ? { ...first.shape, labels } : readShape(pod), others: undefined };
  });
}

export function shapeOf(pod: Pod): Shape {
  const containers = pod.spec?.containers;
  if (!containers) return ownShape(pod);
  let sample = samples.get(containers);
  if (!sample) {
    sample = { pod, shape: readShape(pod), others: undefined };
    samples.set(containers, sample);
  } else if (sample.shape.labels !== labelsOf(pod)) sample = sampleBeside(sample, pod);
  return arePlacedAlike(sample.pod, pod) ? sample.shape : ownShape(pod);
}

const daemonPods = new WeakMap<DaemonSet, { pod: Pod; nodeRules: NodeRule[] }>();

/** The pod that a DaemonSet would make, with the defaults that the API server gives pods but not templates. */
export function daemonOf(daemonSet: DaemonSet): { pod: Pod; nodeRules: NodeRule[] } {
  return remember(daemonPods, daemonSet, () => {
    const { name, namespace, uid, resourceVersion } = daemonSet.metadata;
    const { metadata, spec = { containers: [] } } = daemonSet.spec?.template ?? {};
    const withDefaults = (container: Container): Container => ({
      ...container,
      resources: { requests: { ...container.resources?.limits, ...container.resources?.requests } },
      ports: container.ports?.map((port) =>
        spec.hostNetwork ? { ...port, hostPort: port.containerPort } : port,
      ),
    });
    const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name, uid, controller: true }];
    return {
      nodeRules: nodeRulesOf(spec),
      // Trimmed like all others: code that meets only one layout of pod stays fast.
      pod: trimPod({
        metadata: { name, namespace, uid, resourceVersion, labels: metadata?.labels, ownerReferences },
        spec: {
          ...spec,
          containers: spec.containers.map(withDefaults),
          initContainers: spec.initContainers?.map(withDefaults),
        },
      }),
    };
  });
}
