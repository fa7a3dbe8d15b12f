import type { DaemonSet, LabelSelector, Pod } from "../api/objects.ts";
import { isDaemonSetPod, isMirrorPod } from "../api/pods.ts";
import { featuresOf } from "./features.ts";
import { BoundedCache, remember } from "./memo.ts";
import {
  type HostPort,
  hostPortsOf,
  labelOf,
  type NodeRule,
  nodeRulesOf,
  type Toleration,
} from "./node-rules.ts";
import { type Container, type PodSpec, type Request, requestsOf } from "./resources.ts";
import { arePlacedAlike, placementSpec } from "./trim.ts";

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
  requests: Request[];
  /** A request that names a DeviceClass. */
  deviceClassResource: string | undefined;
  nodeRules: NodeRule[];
  features: string[];
  tolerations: Toleration[];
  ports: HostPort[];
  affinity: PodTerm[];
  antiAffinity: PodTerm[];
  spreads: Spread[];
}

function podTerm(term: Omit<PodTerm, "key">): PodTerm {
  return { key: JSON.stringify(term), ...term };
}

type AffinityRules = NonNullable<PodSpec["affinity"]>["podAffinity"];

/** The API server has already folded an affinity term's `matchLabelKeys` into its selector. */
function termsOf(rules: AffinityRules, namespace: string): PodTerm[] {
  return (rules?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map(
    ({ topologyKey, labelSelector, namespaces = [], namespaceSelector }) =>
      podTerm({
        topologyKey,
        selector: labelSelector,
        namespaces: namespaces.length === 0 && !namespaceSelector ? [namespace] : namespaces,
        namespaceSelector,
      }),
  );
}

function spreadsOf(spec: PodSpec, namespace: string, labels: Record<string, string>): Spread[] {
  return (spec.topologySpreadConstraints ?? []).map((each) => {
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

const byPod = new WeakMap<Pod, Shape>();
const byContent = new BoundedCache<Shape>();

function readShape(pod: Pod): Shape {
  const spec = placementSpec(pod);
  const { namespace = "default", labels = {} } = pod.metadata;
  const movable = !isDaemonSetPod(pod) && !isMirrorPod(pod);
  return remember(byContent, JSON.stringify([namespace, labels, movable, spec]), () => {
    const requests = requestsOf(spec);
    return {
      namespace,
      labels,
      movable,
      priority: spec.priority ?? 0,
      requests,
      deviceClassResource: requests.find(namesDeviceClass)?.name,
      nodeRules: nodeRulesOf(spec),
      features: featuresOf(spec),
      tolerations: spec.tolerations ?? [],
      ports: hostPortsOf(spec),
      affinity: termsOf(spec.affinity?.podAffinity, namespace),
      antiAffinity: termsOf(spec.affinity?.podAntiAffinity, namespace),
      spreads: spreadsOf(spec, namespace, labels),
    };
  });
}

const ownShape = (pod: Pod): Shape => remember(byPod, pod, () => readShape(pod));

/** One pod for each pair of containers and labels, which trimmed replicas share. */
const samples = new WeakMap<object, WeakMap<object, { pod: Pod; shape: Shape }>>();

export function shapeOf(pod: Pod): Shape {
  const { labels } = pod.metadata;
  if (!pod.spec || !labels) return ownShape(pod);
  const byLabels = remember(samples, pod.spec.containers, () => new WeakMap());
  const sample = remember(byLabels, labels, () => ({ pod, shape: readShape(pod) }));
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
      pod: {
        metadata: { name, namespace, uid, resourceVersion, labels: metadata?.labels, ownerReferences },
        spec: {
          ...spec,
          containers: spec.containers.map(withDefaults),
          initContainers: spec.initContainers?.map(withDefaults),
        },
      },
    };
  });
}
