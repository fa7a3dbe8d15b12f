import fc from "fast-check";
import type { Taint } from "../../api/objects.ts";
import { HOSTNAME, ZONE } from "../../api/well-known-labels.ts";
import type { Requirement } from "../node-rules.ts";
import type { PodSpec } from "../resources.ts";
import { avoids, joins, spreads } from "./objects.ts";

export const ZONES = ["a", "b", "c"];
const TAINT: Taint = { key: "team", value: "ml", effect: "NoSchedule" };

const sometimes = <Value>(value: fc.Arbitrary<Value>, oneIn: number): fc.Arbitrary<Value | undefined> =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary: value, weight: 1 });

export const anyHardware = fc.record({
  zone: fc.constantFrom(...ZONES),
  cpus: fc.constantFrom(2, 4, 8),
  gpus: fc.constantFrom(0, 0, 0, 1),
  labels: fc.record(
    { disk: fc.constantFrom("ssd", "hdd"), rack: fc.constantFrom("1", "2", "3") },
    { requiredKeys: [] },
  ),
  taints: fc.constantFrom<Taint[]>([], [], [], [TAINT], [{ ...TAINT, effect: "PreferNoSchedule" }]),
});

const anyApp = fc.constantFrom("web", "api", "db");
const anyKey = fc.constantFrom(HOSTNAME, HOSTNAME, ZONE, ZONE, "rack");
const anyCpu = fc.constantFrom("50m", "100m", "250m", "0.5", "900m", "1500m");

const anyNodeTerm = fc
  .constantFrom<Requirement>(
    { key: ZONE, operator: "In", values: ["a", "b"] },
    { key: ZONE, operator: "In", values: ["c"] },
    { key: "disk", operator: "NotIn", values: ["hdd"] },
    { key: "disk", operator: "Exists" },
    { key: "rack", operator: "DoesNotExist" },
    { key: "rack", operator: "Gt", values: ["1"] },
    { key: "rack", operator: "Lt", values: ["3"] },
  )
  .map((expression) => ({ matchExpressions: [expression] }));

const anySpreadOptions = fc.record(
  {
    maxSkew: fc.constantFrom(1, 2),
    minDomains: fc.constantFrom(2, 4),
    nodeAffinityPolicy: fc.constantFrom("Honor", "Ignore"),
    nodeTaintsPolicy: fc.constantFrom("Honor", "Ignore"),
  },
  { requiredKeys: [] },
);

const anyTraits = fc.record({
  app: anyApp,
  cpu: anyCpu,
  memory: fc.constantFrom("64Mi", "500M", "1Gi", "3Gi"),
  gpu: sometimes(fc.constant({ "nvidia.com/gpu": "1" }), 12),
  init: fc.array(fc.tuple(anyCpu, sometimes(fc.constant("Always"), 2)), { maxLength: 2 }),
  hasInit: sometimes(fc.constant(true), 4),
  port: sometimes(
    fc.tuple(fc.constantFrom("TCP", "UDP"), fc.constantFrom(undefined, "10.0.0.1", "10.0.0.2")),
    5,
  ),
  nodeSelector: sometimes(fc.constant({ disk: "ssd" }), 8),
  nodeTerms: sometimes(fc.array(anyNodeTerm, { minLength: 1, maxLength: 2 }), 4),
  toleration: sometimes(
    fc.constantFrom({ operator: "Exists" }, { key: "team", value: "ml" }, { key: "team", value: "x" }),
    3,
  ),
  avoid: sometimes(fc.tuple(anyApp, anyKey), 5),
  join: sometimes(fc.tuple(anyApp, anyKey), 6),
  spread: sometimes(fc.tuple(anyKey, anySpreadOptions), 3),
});

/** A valid pod with a random mix of the constraints that are modelled. */
export const anyWorkload: fc.Arbitrary<{ app: string; spec: PodSpec }> = anyTraits.map((traits) => {
  const { app, cpu, memory, gpu, port, nodeTerms, avoid, join, spread } = traits;
  const ports = port && [{ containerPort: 80, hostPort: 80, protocol: port[0], hostIP: port[1] }];
  const spec: PodSpec = {
    containers: [
      { name: "main", image: "app", ports, resources: { requests: { cpu, memory, ...gpu }, limits: gpu } },
    ],
    initContainers: (traits.hasInit ? traits.init : []).map(([cpu, restartPolicy], index) => ({
      name: `init-${index}`,
      image: "app",
      restartPolicy,
      resources: { requests: { cpu } },
    })),
    nodeSelector: traits.nodeSelector,
    tolerations: traits.toleration && [traits.toleration],
    affinity: {
      nodeAffinity: nodeTerms && {
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: nodeTerms },
      },
      ...(avoid && avoids(...avoid).affinity),
      ...(join && joins(...join).affinity),
    },
    ...(spread && spreads(app, ...spread)),
  };
  return { app, spec };
});
