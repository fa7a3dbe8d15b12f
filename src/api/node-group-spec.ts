import { z } from "zod";
import { DURATION_PATTERN } from "../runtime/time.ts";

export const MAX_TAGS = 50;
export const RESERVED_TAG_PREFIXES = ["aws:", "eks:", "kubernetes.io/cluster/"] as const;

/** CEL rules that the API server checks at `kubectl apply`, as pairs of rule and message. */
export function rules(...pairs: [rule: string, message: string][]): Record<string, unknown> {
  return { "x-kubernetes-validations": pairs.map(([rule, message]) => ({ rule, message })) };
}

const count = (min = 0): z.ZodInt => z.int().min(min).max(100_000);
const name = (max: number): z.ZodString => z.string().min(1).max(max);
/** As a CEL rule, because the refusal of a plain `pattern` shows the user only the expression. */
const shaped = (max: number, pattern: RegExp, advice: string): z.ZodString =>
  name(max).meta(rules([`self.matches(r'${pattern.source}')`, advice]));
const FIXED = "cannot be changed: create another NodeGroup for another group";
// Spelt out with has(): the API server cannot bound the cost of comparing optionals, and refuses the CRD.
const keeps = (field: string): [rule: string, message: string] => [
  `!has(oldSelf.${field}) || (has(self.${field}) && self.${field} == oldSelf.${field})`,
  `${field} ${FIXED}`,
];

const tags = z.record(z.string(), z.string().max(256)).meta({
  description: "Tags for the Auto Scaling group and its instances.",
  maxProperties: MAX_TAGS,
  ...rules(
    ["self.all(k, size(k) >= 1 && size(k) <= 128)", "a tag key must have 1 to 128 characters"],
    [
      `self.all(k, !k.matches('(?i)^(${RESERVED_TAG_PREFIXES.join("|").replaceAll(".", "[.]")})'))`,
      `keys that start with ${RESERVED_TAG_PREFIXES.join(", ")} are reserved for AWS and EKS: remove them`,
    ],
    ["self.all(k, !self[k].matches('(?i)^aws:'))", "values that start with aws: are reserved: change them"],
  ),
});

const warmPool = z
  .object({
    minSize: count().default(0).describe("Keep at least this many machines in the pool."),
    maxPreparedCapacity: count()
      .optional()
      .describe(
        "The most machines in service and in the pool together. Left out, the Auto Scaling group's maximum.",
      ),
    state: z.enum(["Stopped", "Running", "Hibernated"]).default("Stopped").describe("How pool members wait."),
    reuseOnScaleIn: z
      .boolean()
      .default(false)
      .describe("Return idle machines to the pool instead of terminating them."),
  })
  .meta({
    description: "The warm pool to keep. Left out, a pool made elsewhere is used as it stands.",
    ...rules([
      "!has(self.maxPreparedCapacity) || self.maxPreparedCapacity >= self.minSize",
      "maxPreparedCapacity must be at least minSize",
    ]),
  });

const aws = z
  .object({
    autoScalingGroup: name(255).optional().describe("The name of a self-managed Auto Scaling group."),
    eksNodeGroup: z
      .object({ cluster: name(100).describe("The EKS cluster."), name: name(63).describe("The node group.") })
      .optional()
      .describe("An EKS managed node group."),
    additionalTags: tags.optional(),
    tagPruning: z
      .enum(["Owned", "Unlisted"])
      .default("Owned")
      .describe(
        "Owned removes only tags that nodetide set. Unlisted removes all others too, protected ones aside.",
      ),
    warmPool: warmPool.optional(),
  })
  .meta({
    description: "Adopts an existing group. nodetide never creates or deletes one.",
    ...rules(
      [
        "has(self.autoScalingGroup) != has(self.eksNodeGroup)",
        "set exactly one of autoScalingGroup and eksNodeGroup",
      ],
      keeps("autoScalingGroup"),
      keeps("eksNodeGroup"),
    ),
  });

const gcp = z
  .object({
    project: shaped(100, /^[a-z0-9][-a-z0-9.:]*$/, "use the project's id, not its name").describe(
      "The project id.",
    ),
    zones: z
      .array(shaped(63, /^[a-z]+(-[a-z0-9]+)+-[a-z0-9]+$/, "use a zone, such as us-central1-a"))
      .min(1)
      .max(32)
      .meta({
        description: "Zones to spread VMs over, such as us-central1-a.",
        "x-kubernetes-list-type": "set",
      }),
    instanceTemplate: shaped(
      255,
      /^(global\/instanceTemplates\/|regions\/[a-z0-9-]+\/instanceTemplates\/)?[a-z]([-a-z0-9]*[a-z0-9])?$/,
      "use the name of a global template, or regions/REGION/instanceTemplates/NAME",
    ).describe(
      "The name of a global instance template, or regions/REGION/instanceTemplates/NAME. A change applies to new VMs.",
    ),
    machineTypes: z
      .array(shaped(63, /^[a-z]([-a-z0-9]*[a-z0-9])?$/, "use a machine type's name, such as e2-standard-2"))
      .min(1)
      .max(16)
      .meta({
        description: "Machine types to choose from for each launch. Left out, the template's.",
        "x-kubernetes-list-type": "set",
      })
      .optional(),
    provisioningModel: z.enum(["Spot", "Standard"]).default("Standard").describe("The kind of VM."),
    instanceTerminationAction: z
      .enum(["Delete", "Stop"])
      .optional()
      .describe("What preemption does to a Spot VM. Left out, Delete."),
    join: z
      .enum(["Template", "BootstrapToken"])
      .default("Template")
      .describe(
        "Template: its own script joins the cluster. BootstrapToken: each VM gets a fresh kubeadm token.",
      ),
    deletionPolicy: z
      .enum(["Retain", "Delete"])
      .default("Retain")
      .describe("What becomes of the VMs when this object is deleted."),
  })
  .meta({
    description: "Creates and owns Compute Engine VMs.",
    ...rules(
      [
        "!has(self.instanceTerminationAction) || self.provisioningModel == 'Spot'",
        "instanceTerminationAction is for Spot VMs only: remove it, or set provisioningModel: Spot",
      ],
      keeps("project"),
    ),
  });

const WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const LABEL_KEY = new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?[/])?${WORD}$`);
const KEY_ADVICE = "use a key such as team or example.com/team";

const LABEL_VALUE = new RegExp(`^(${WORD})?$`);

export const isLabelKey = (text: string): boolean => LABEL_KEY.test(text);
export const isLabelValue = (text: string): boolean => LABEL_VALUE.test(text);

const labelValue = z
  .string()
  .max(63)
  .meta(
    rules([`self.matches(r'${LABEL_VALUE.source}')`, "use letters and digits, with only - _ . between them"]),
  );

const labels = z.record(z.string(), labelValue).meta({
  description: "Labels of a new node.",
  maxProperties: 64,
  ...rules([`self.all(k, k.matches(r'${LABEL_KEY.source}'))`, `not a label key: ${KEY_ADVICE}`]),
});

const taint = z.object({
  key: shaped(317, LABEL_KEY, KEY_ADVICE).describe("The taint's key."),
  value: labelValue.optional().describe("The taint's value."),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).describe("The taint's effect."),
});

const RESOURCE_NAME = `^(cpu|memory|pods|ephemeral-storage|hugepages-[0-9]+[KMG]i|[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?[/]${WORD})$`;
const QUANTITY = "^[0-9]{1,18}([.][0-9]{1,9})?([KMGTPE]i|[mkMGTPE])?$";

export const isQuantity = (text: string): boolean => new RegExp(QUANTITY).test(text);

const quantity = z.union([z.int(), z.string()]).meta({
  "x-kubernetes-int-or-string": true,
  maxLength: 32,
  ...rules([
    `type(self) == int ? self >= 0 : self.matches(r'${QUANTITY}')`,
    "use a quantity that is not negative, such as 2, 500m or 4Gi",
  ]),
});

const resources = z.record(z.string(), quantity).meta({
  description: "What a new node offers to pods, such as hugepages-2Mi: 1Gi or example.com/fpga: 2.",
  maxProperties: 32,
  ...rules([
    `self.all(k, k.matches(r'${RESOURCE_NAME}'))`,
    "not a resource name: use cpu, memory, pods, ephemeral-storage, hugepages-2Mi or one with a domain, such as example.com/fpga",
  ]),
});

const duration = (): z.ZodString => shaped(32, DURATION_PATTERN, "use a duration such as 90s, 10m or 1h30m");

/** One field of a cron expression, whose values match `value`. */
const cronField = (value: string): string => {
  const item = `([*?]|(${value})(-(${value}))?)(/[1-9][0-9]?)?`;
  return `${item}(,${item})*`;
};
const CRON_FIELDS = [
  "[0-5]?[0-9]",
  "[01]?[0-9]|2[0-3]",
  "0?[1-9]|[12][0-9]|3[01]",
  "0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
  "[0-7]|sun|mon|tue|wed|thu|fri|sat",
];
const cron = (): z.ZodString =>
  name(100).meta(
    rules([
      `self.matches(r'(?i)^\\s*${CRON_FIELDS.map(cronField).join("\\s+")}\\s*$')`,
      'use five cron fields (minute, hour, day of month, month, day of week), such as "0 9 * * 1-4"',
    ]),
  );

const window = z
  .object({
    start: cron().describe("When it opens, as five-field cron."),
    end: cron().describe("When it closes, as five-field cron."),
    timeZone: name(64)
      .meta(
        rules([
          "timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0",
          "use a time zone name such as Europe/Berlin",
        ]),
      )
      .default("UTC")
      .describe("The IANA time zone of both."),
  })
  .meta(rules(["self.start != self.end", "start and end must differ"]));

const schedule = z
  .object({
    ...window.shape,
    minSize: count().optional().describe("The group's minSize while it is active, up to maxSize."),
    spareNodes: count().optional().describe("The group's spareNodes while it is active."),
  })
  .meta(
    rules(
      ["self.start != self.end", "start and end must differ"],
      ["has(self.minSize) || has(self.spareNodes)", "set minSize, spareNodes or both"],
    ),
  );

const renewal = z
  .object({
    outdated: z
      .boolean()
      .default(true)
      .describe("Replace machines that were made from another template version than the group's."),
    maxAge: duration()
      .optional()
      .describe("Replace nodes that are older than this, such as 720h. Left out, there is no limit."),
    unhealthyAfter: duration()
      .optional()
      .describe(
        "Replace a node once a node-problem-detector or EKS health condition has held this long. Left out, none is.",
      ),
    maxSurge: z
      .union([z.int(), z.string()])
      .meta({
        "x-kubernetes-int-or-string": true,
        maxLength: 4,
        ...rules([
          "type(self) == string ? self.matches('^(100|[1-9][0-9]?)%$') : self >= 1",
          'use a number from 1, or a share from "1%" to "100%"',
        ]),
      })
      .default(1)
      .describe(
        "How many nodes are replaced at once: a number, or a share such as 25%. May pass maxSize, never the cloud group's.",
      ),
    soak: duration()
      .default("5m")
      .describe(
        "How long the first machine of a new template version must be healthy before the roll goes on.",
      ),
  })
  .describe(
    "Replaces outdated, old and unhealthy nodes, launch first. Needs replicas or the Builtin engine.",
  );

const disruption = z
  .object({
    startBeforeEvict: z
      .boolean()
      .default(false)
      .describe(
        "Start a Deployment's new pod before its last Ready one is evicted by choice. Needs the right to patch pods.",
      ),
    windows: z
      .array(window)
      .max(16)
      .optional()
      .describe("Voluntary drains of nodes with pods start only inside one of these. Left out, at any time."),
    paused: z
      .boolean()
      .default(false)
      .describe("Stop every voluntary drain and removal. Scale-up and interruptions go on."),
  })
  .describe("When and how nodes are drained by choice.");

const autoscaling = z
  .object({
    minSize: count().default(0).describe("The fewest machines. On AWS the group's own minimum holds too."),
    maxSize: count().describe("The most machines. On AWS the group's own maximum holds too."),
    engine: z
      .enum(["Builtin", "ClusterAutoscaler"])
      .default("Builtin")
      .describe("Who decides the size. ClusterAutoscaler works through externalgrpc."),
    priority: z.int32().default(0).describe("A higher one grows first."),
    spareNodes: count().default(0).describe("How many nodes' worth of room to keep free."),
    schedules: z
      .array(schedule)
      .max(16)
      .optional()
      .describe("Times at which minSize and spareNodes are raised. The highest active value holds."),
    scaleDownAfter: duration()
      .default("10m")
      .describe("How long a node must be unneeded before it is removed, such as 90s or 10m."),
    scaleDownUtilizationPercent: z
      .int()
      .min(0)
      .max(100)
      .default(50)
      .describe("A node may go when its CPU and memory requests are both below this share."),
    consolidation: z
      .enum(["Remove", "Replace"])
      .default("Remove")
      .describe(
        "Remove takes unneeded nodes away. Replace also launches cheaper machines, in any group that says Replace.",
      ),
    maxConcurrentDrains: count(1)
      .default(1)
      .describe(
        "How many voluntary drains may run at once. Empty, interrupted and failed nodes do not count.",
      ),
    nodeHints: z
      .object({
        labels: labels.optional(),
        taints: z.array(taint).max(64).optional().describe("Taints of a new node."),
        resources: resources.optional(),
      })
      .optional()
      .describe("What a new node will have, where the cloud cannot tell."),
  })
  .meta({
    description: "Sizes the group to its pods.",
    ...rules(["self.minSize <= self.maxSize", "minSize must not be above maxSize"]),
  });

export const nodeGroupSpec = z
  .object({
    aws: aws.optional(),
    gcp: gcp.optional(),
    autoscaling: autoscaling.optional(),
    renewal: renewal.optional(),
    disruption: disruption.optional(),
    replicas: count()
      .optional()
      .describe("A fixed size. With neither this nor autoscaling, nodetide does not size the group."),
    paused: z
      .boolean()
      .default(false)
      .describe("Start no change to the cloud group, and keep reporting on it."),
  })
  .meta(
    rules(
      ["has(self.aws) != has(self.gcp)", "set exactly one of aws and gcp"],
      ["has(self.aws) == has(oldSelf.aws)", `the cloud ${FIXED}`],
      ["!(has(self.replicas) && has(self.autoscaling))", "set replicas or autoscaling, not both"],
      [
        "!has(self.renewal) || has(self.replicas) || (has(self.autoscaling) && self.autoscaling.engine == 'Builtin')",
        "renewal needs replicas, or autoscaling with the Builtin engine",
      ],
    ),
  );

export type NodeGroupSpec = z.output<typeof nodeGroupSpec>;
