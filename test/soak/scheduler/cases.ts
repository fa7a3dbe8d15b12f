// A case is a pure function of its seed: a few nodes, the pods and volumes on them, and pods to ask about.

import { HOSTNAME, LEGACY_ZONE, ZONE } from "../../../src/api/well-known-labels.ts";
import { seededRandom } from "../../../src/sandbox/faults.ts";

const REGION = "topology.kubernetes.io/region";
const DRIVER = "disk.example.com";
const GPU = "nvidia.com/gpu";
const ZONES = ["a", "b", "c"];
const APPS = ["web", "web", "api", "db"];
const KEYS = [HOSTNAME, ZONE, ZONE, "rack"];
const CORDON = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** With everything at once, one refusal hides another. So most cases dwell on one kind of constraint. */
const TOPICS = ["everything", "spread", "spread", "affinity", "storage", "room", "ports"];

const TAINTS = [
  { key: "team", value: "ml", effect: "NoSchedule" },
  { key: "team", value: "ml", effect: "NoExecute" },
  { key: "team", value: "ml", effect: "PreferNoSchedule" },
  { key: "spot", effect: "NoSchedule" },
];

const TOLERATIONS = [
  { operator: "Exists" },
  { operator: "Exists", effect: "NoSchedule" },
  { key: "team", operator: "Exists" },
  { key: "team", value: "ml" },
  { key: "team", value: "ml", effect: "NoExecute" },
  { key: "team", value: "other" },
  { key: "spot" },
];

const NODE_REQUIREMENTS = [
  { key: ZONE, operator: "In", values: ["a", "b"] },
  { key: ZONE, operator: "NotIn", values: ["a"] },
  { key: "disk", operator: "NotIn", values: ["hdd"] },
  { key: "disk", operator: "Exists" },
  { key: "rack", operator: "DoesNotExist" },
  { key: "rack", operator: "Gt", values: ["1"] },
  { key: "rack", operator: "Lt", values: ["3"] },
];

const SELECTORS = [
  {},
  { matchExpressions: [{ key: "app", operator: "In", values: ["web", "db"] }] },
  { matchExpressions: [{ key: "app", operator: "NotIn", values: ["web"] }] },
  { matchExpressions: [{ key: "version", operator: "Exists" }] },
  { matchLabels: { app: "web", version: "1" } },
];

const storageClass = (name: string, more = {}) => ({
  metadata: { name },
  provisioner: DRIVER,
  volumeBindingMode: "WaitForFirstConsumer",
  ...more,
});

export const STORAGE_CLASSES = [
  storageClass("anywhere"),
  storageClass("zonal", {
    allowedTopologies: [{ matchLabelExpressions: [{ key: ZONE, values: ["a", "b"] }] }],
  }),
  storageClass("immediate", { volumeBindingMode: "Immediate" }),
];

/** Cases that run side by side each have a slot: two namespaces, and a label on their nodes. */
export const namespacesOf = (slot: number) =>
  ["home", "next"].map((role) => ({
    metadata: { name: `${role}-${slot}`, labels: { slot: `${slot}`, role } },
  }));

const required = (rule: unknown) => rule && { requiredDuringSchedulingIgnoredDuringExecution: rule };

class Draw {
  readonly #random: () => number;
  readonly #prefix: string;
  readonly #slot: string;
  readonly #nodeNames: string[];
  readonly #topic: string;

  constructor(seed: number, slot: number) {
    this.#random = seededRandom(Math.imul(seed, 0x9e3779b1));
    this.#topic = TOPICS[seed % TOPICS.length];
    this.#prefix = `s${seed}`;
    this.#slot = `${slot}`;
    this.#nodeNames = [0, 1, 2, 3].map((index) => `s${seed}-node-${index}`);
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.#random() * items.length)];
  }

  oneIn<Value>(count: number, make: () => Value): Value | undefined {
    return this.#random() * count < 1 ? make() : undefined;
  }

  /** As `oneIn`, but likely in a case on that topic, and rare in a case on another. */
  about<Value>(topic: string, count: number, make: () => Value): Value | undefined {
    if (this.#topic === "everything") return this.oneIn(count, make);
    return this.oneIn(this.#topic === topic ? Math.max(1.1, count / 3) : count * 5, make);
  }

  #app() {
    return this.about("spread", 3, () => "web") ?? this.pick(APPS);
  }

  upTo<Value>(most: number, make: (index: number) => Value): Value[] {
    return Array.from({ length: 1 + Math.floor(this.#random() * most) }, (_, index) => make(index));
  }

  nodes() {
    return this.#nodeNames.map((name, index) => {
      // In a case on spread the first node is empty, so it matters whether its domain counts.
      const cordoned = this.oneIn(this.#topic === "spread" && index === 0 ? 2 : 10, () => true);
      const labels = {
        slot: this.#slot,
        [HOSTNAME]: name,
        [REGION]: this.pick(["east", "east", "east", "west"]),
        [ZONE]: this.pick([...ZONES, ...ZONES, ...ZONES, undefined]),
        rack: this.pick(["1", "2", "3", "3", "x", undefined]),
        disk: this.pick(["ssd", "hdd", undefined]),
      };
      const allocatable = {
        cpu: this.pick(["1930m", "3", "4"]),
        memory: this.pick(["4Gi", "8G", "7500Mi"]),
        pods: this.pick(["3", "110", "110", "110"]),
        "ephemeral-storage": "10Gi",
        "hugepages-2Mi": this.oneIn(2, () => "8Mi"),
        [GPU]: this.pick(["0", "1", "2", undefined]),
      };
      const taints = [this.oneIn(4, () => this.pick(TAINTS)), cordoned && CORDON].filter(Boolean);
      return {
        metadata: { name, labels },
        spec: { taints, unschedulable: cordoned },
        status: { allocatable, capacity: allocatable, conditions: [{ type: "Ready", status: "True" }] },
      };
    });
  }

  csiNodes() {
    return this.#nodeNames.flatMap((name) => {
      const count = this.pick([1, 1, 2, undefined]);
      const drivers = [{ name: DRIVER, nodeID: name, allocatable: { count } }];
      return count ? [{ metadata: { name }, spec: { drivers } }] : [];
    });
  }

  /** Three claims, each with its volume if it is bound. */
  storage() {
    return [0, 1, 2].map((index) => {
      const name = `${this.#prefix}-data-${index}`;
      const accessModes = [
        this.pick(["ReadWriteMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"]),
      ];
      const metadata = { name, namespace: `home-${this.#slot}` };
      const spec = { accessModes, resources: { requests: { storage: "1Gi" } } };
      const storageClassName = this.oneIn(3, () => this.pick(["anywhere", "zonal", "zonal", "immediate"]));
      if (storageClassName) {
        const annotations = this.oneIn(4, () => ({
          "volume.kubernetes.io/selected-node": this.pick(this.#nodeNames),
        }));
        return { claim: { metadata: { ...metadata, annotations }, spec: { ...spec, storageClassName } } };
      }
      return {
        claim: {
          metadata: { ...metadata, annotations: { "pv.kubernetes.io/bind-completed": "yes" } },
          spec: { ...spec, storageClassName: "", volumeName: name },
        },
        volume: this.#volume(name, accessModes),
      };
    });
  }

  #volume(name: string, accessModes: string[]) {
    const labels = this.oneIn(4, () =>
      this.pick([{ [ZONE]: "a__b" }, { [LEGACY_ZONE]: "c" }, { [REGION]: "east" }]),
    );
    const nodeAffinity = this.oneIn(3, () => ({
      required: {
        nodeSelectorTerms: [
          { matchExpressions: [{ key: ZONE, operator: "In", values: [this.pick(ZONES)] }] },
        ],
      },
    }));
    const csi = { driver: DRIVER, volumeHandle: this.oneIn(2.5, () => `${this.#prefix}-twin`) ?? name };
    return {
      metadata: { name, labels },
      spec: { accessModes, capacity: { storage: "1Gi" }, csi, nodeAffinity },
    };
  }

  #container(name: string) {
    const limits = {
      [GPU]: this.about("room", 20, () => "1"),
      "hugepages-2Mi": this.about("room", 30, () => this.pick(["4Mi", "6Mi"])),
    };
    const requests = {
      cpu: this.about("room", 2, () => this.pick(["250m", "0.5", "965m"])) ?? this.pick(["0", "50m"]),
      memory: this.about("room", 2, () => this.pick(["500M", "1Gi", "2Gi"])) ?? "64Mi",
      "ephemeral-storage": this.about("room", 12, () => "6Gi"),
    };
    return { name, image: "app", resources: { requests, limits } };
  }

  #ports() {
    const protocol = this.pick(["TCP", "TCP", "UDP"]);
    return [
      {
        containerPort: 80,
        hostPort: 80,
        protocol,
        hostIP: this.pick([undefined, "0.0.0.0", "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"]),
      },
    ];
  }

  #selector(app: string) {
    if (this.oneIn(30, () => true)) return {};
    const labelSelector = this.oneIn(4, () => this.pick(SELECTORS)) ?? { matchLabels: { app } };
    const isKeyed = !JSON.stringify(labelSelector).includes("version");
    return { labelSelector, matchLabelKeys: isKeyed ? this.oneIn(5, () => ["version"]) : undefined };
  }

  #podTerm() {
    const scope = this.oneIn(3, () =>
      this.pick([
        { namespaces: [`next-${this.#slot}`] },
        { namespaceSelector: { matchLabels: { slot: this.#slot } } },
        {
          namespaces: [`home-${this.#slot}`],
          namespaceSelector: { matchLabels: { slot: this.#slot, role: "next" } },
        },
      ]),
    );
    return { topologyKey: this.pick(KEYS), ...this.#selector(this.pick(APPS)), ...scope };
  }

  #nodeTerm() {
    const byName = () => [
      { key: "metadata.name", operator: this.pick(["In", "NotIn"]), values: [this.pick(this.#nodeNames)] },
    ];
    return (
      this.oneIn(5, () => ({ matchFields: byName() })) ?? {
        matchExpressions: this.upTo(2, () => this.pick(NODE_REQUIREMENTS)),
      }
    );
  }

  #spreads(app: string) {
    return [...new Set(this.upTo(2, () => this.pick(KEYS)))].map((topologyKey) => {
      const soft = this.oneIn(8, () => true);
      return {
        topologyKey,
        maxSkew: this.pick([1, 1, 1, 2]),
        whenUnsatisfiable: soft ? "ScheduleAnyway" : "DoNotSchedule",
        minDomains: soft ? undefined : this.oneIn(4, () => this.pick([2, 3, 4])),
        nodeAffinityPolicy: this.pick([undefined, undefined, "Honor", "Ignore"]),
        nodeTaintsPolicy: this.pick([undefined, "Honor", "Honor", "Ignore"]),
        ...this.#selector(app),
      };
    });
  }

  /** What a pod holds of a node, and what it asks of the pods that come after it. */
  #pod(name: string) {
    const role = this.oneIn(6, () => "next") ?? "home";
    const labels = { app: this.#app(), version: this.pick(["1", "2", undefined]) };
    const claims =
      role === "home" ? this.about("storage", 3, () => this.upTo(2, () => this.pick([0, 1, 2]))) : undefined;
    const podLevel = this.about("room", 10, () => ({ requests: { cpu: this.pick(["1", "2"]) } }));
    const main = { ...this.#container("main"), ports: this.about("ports", 4, () => this.#ports()) };
    const init = (index: number) => ({
      ...this.#container(`init-${index}`),
      restartPolicy: this.oneIn(2, () => "Always"),
      ports: main.ports || index > 0 ? undefined : this.oneIn(3, () => this.#ports()),
    });
    return {
      metadata: { name: `${this.#prefix}-${name}`, namespace: `${role}-${this.#slot}`, labels },
      spec: {
        // Pod-level requests may not be below the containers' own.
        containers: podLevel
          ? [{ name: "main", image: "app" }]
          : [main, this.oneIn(5, () => this.#container("second"))].filter(Boolean),
        initContainers: podLevel ? undefined : this.about("room", 4, () => this.upTo(3, init)),
        resources: podLevel,
        overhead: this.about("room", 8, () => ({ cpu: "750m", memory: "1Gi" })),
        volumes: claims?.map((claim, index) => ({
          name: `data-${index}`,
          persistentVolumeClaim: { claimName: `${this.#prefix}-data-${claim}` },
        })),
        affinity: {
          podAntiAffinity: required(this.about("affinity", 7, () => this.upTo(2, () => this.#podTerm()))),
        },
      },
    };
  }

  #resize(spec) {
    const size = () => ({ cpu: this.pick(["10m", "1", "2500m"]) });
    const statusOf = ({ name }) => ({
      name,
      image: "app",
      imageID: "",
      ready: true,
      restartCount: 0,
      allocatedResources: size(),
      resources: { requests: size() },
    });
    return {
      phase: "Running",
      conditions: this.oneIn(2, () => [
        { type: "PodResizePending", status: "True", reason: this.pick(["Infeasible", "Deferred"]) },
      ]),
      containerStatuses: spec.containers.map(statusOf),
      initContainerStatuses: spec.initContainers?.filter(({ restartPolicy }) => restartPolicy).map(statusOf),
    };
  }

  /** Bound by name, so a node may hold more than the scheduler would have put there. */
  resident(index: number) {
    const { metadata, spec } = this.#pod(`old-${index}`);
    const status =
      this.oneIn(12, () => ({ phase: "Succeeded" })) ?? this.about("room", 6, () => this.#resize(spec));
    // Two pods cannot really hold one port, and the scheduler frees it when either of them ends.
    if (status?.phase === "Succeeded")
      for (const each of [...spec.containers, ...(spec.initContainers ?? [])]) each.ports = undefined;
    const terminating = !status && this.oneIn(8, () => true);
    return {
      pod: {
        metadata,
        spec: {
          ...spec,
          nodeName: this.pick(this.#topic === "spread" ? this.#nodeNames.slice(1) : this.#nodeNames),
        },
      },
      status,
      terminating,
    };
  }

  question(index: number) {
    const { metadata, spec } = this.#pod(`new-${index}`);
    const nodeTerms = this.oneIn(5, () => ({ nodeSelectorTerms: this.upTo(2, () => this.#nodeTerm()) }));
    return {
      metadata,
      spec: {
        ...spec,
        nodeSelector: { slot: this.#slot, disk: this.oneIn(10, () => "ssd") },
        tolerations: this.oneIn(2, () => this.upTo(2, () => this.pick(TOLERATIONS))),
        topologySpreadConstraints: this.about("spread", 2.5, () => this.#spreads(metadata.labels.app)),
        affinity: {
          ...spec.affinity,
          nodeAffinity: required(nodeTerms),
          podAffinity: required(this.about("affinity", 6, () => this.upTo(2, () => this.#podTerm()))),
        },
      },
    };
  }
}

export function caseOf(seed: number, slot: number) {
  const draw = new Draw(seed, slot);
  return {
    nodes: draw.nodes(),
    csiNodes: draw.csiNodes(),
    storage: draw.storage(),
    residents: Array.from({ length: 6 }, (_, index) => draw.resident(index)),
    questions: Array.from({ length: 8 }, (_, index) => draw.question(index)),
  };
}
