// Corrects the template from the cloud and the hints with samples of the group's real nodes.
//
// An overestimate costs one launch, and the new node corrects it. An underestimate launches nothing, so it is
// never corrected. Lowering an estimate therefore takes a node that we saw join, or two nodes that agree,
// and it expires some time after those nodes are gone.

import { LABELS } from "../api/marks.ts";
import type { NodeTemplate } from "../api/node-group.ts";
import type { NodeSample } from "../api/node-sample.ts";
import type { Taint } from "../api/objects.ts";
import { INSTANCE_TYPE_LABELS, ZONE_ID, zoneOf } from "../api/well-known-labels.ts";
import { type MachineShape, ZONE_PLACEHOLDER } from "../inventory/machine-shape.ts";
import { labelOf } from "../planner/node-rules.ts";
import { amountsOf } from "../planner/resources.ts";
import { isDevice, isLastingTaint, SETTLING_MS } from "../planner/template.ts";
import { HOUR } from "../runtime/time.ts";
import { distinctTaints, sameTaint } from "./templates.ts";

/** How long a sample outlives its node. Each further observed join makes it four times as long. */
const FIRST_EXPIRY_MS = HOUR;
/** With no node to show otherwise, a user data taint with such a key is treated as a startup taint. */
const STARTUP_TAINT_KEY = /not-?ready|unready|initiali[sz]|start-?up|boot|set-?up|unregistered|pending/i;

/** What a list of samples, newest first, shows. */
class Evidence {
  readonly all: readonly NodeSample[];
  /** Those that were still there when the newest joined. */
  readonly recent: readonly NodeSample[];
  readonly expired: boolean;

  constructor(all: readonly NodeSample[], now: number) {
    const leftAt = (sample: NodeSample): number => sample.leftAt ?? Number.POSITIVE_INFINITY;
    const joins = Math.max(1, all.filter(({ joinTaints }) => joinTaints).length);
    this.all = all;
    this.recent = all.filter((sample, index) => index === 0 || leftAt(sample) > (all[0]?.seenAt ?? 0));
    this.expired = all.every((sample) => now - leftAt(sample) > FIRST_EXPIRY_MS * 4 ** (joins - 1));
  }

  /** Whether the nodes that match are enough to rule something out. */
  proves(test: (sample: NodeSample) => boolean): boolean {
    const those = this.recent.filter(test);
    return !this.expired && (those.length > 1 || those.some(({ joinTaints }) => joinTaints));
  }

  /** Whether the two newest match, so that no fault of one machine explains it. */
  repeats(test: (sample: NodeSample) => boolean): boolean {
    return !this.expired && this.all.length > 1 && this.all.slice(0, 2).every(test);
  }

  /** Whether the nodes that match are enough to expect something that nobody declared. */
  suggests(test: (sample: NodeSample) => boolean): boolean {
    const those = this.recent.filter(test);
    return those.length > this.recent.length / 2 || those.some(({ joinTaints }) => joinTaints);
  }
}

function labelsFrom(base: NodeTemplate["labels"], evidence: Evidence): NodeTemplate["labels"] {
  const { recent, expired } = evidence;
  const keys = [base, ...recent.flatMap(({ labels, handLabels = {} }) => [labels, handLabels])].flatMap(
    Object.keys,
  );
  const expected = (key: string): string | undefined => {
    const own = ({ labels }: NodeSample): string | undefined => labelOf(labels, key);
    const shown = new Set(recent.map((sample) => labelOf(sample.handLabels ?? {}, key) ?? own(sample)));
    const declared = labelOf(base, key);
    if (expired && declared !== undefined) return declared;
    if (recent.length > 1 && shown.size === 1) return [...shown][0];
    const suggested = recent.map(own).filter((value) => evidence.suggests((sample) => own(sample) === value));
    return [...suggested, declared].find(
      (value) => value !== undefined && !evidence.proves((sample) => own(sample) !== value),
    );
  };
  const labels = [...new Set(keys)].map((key) => [key, expected(key)]);
  return Object.fromEntries(labels.filter(([, value]) => value !== undefined));
}

function taintsFrom(declared: Taint[], bootTaints: Taint[], evidence: Evidence): Taint[] {
  const { all, recent, expired } = evidence;
  const among = (taints: Taint[] | undefined, taint: Taint): boolean =>
    taints?.some((other) => sameTaint(taint, other)) ?? false;
  const isRefuted = (taint: Taint): boolean =>
    !recent.some(({ taints }) => among(taints, taint)) &&
    (recent.length > 1 || recent.some(({ joinTaints }) => joinTaints && !among(joinTaints, taint)));
  const stays = (taint: Taint): boolean =>
    recent.length > 0
      ? recent.some(({ taints }) => among(taints, taint))
      : !STARTUP_TAINT_KEY.test(taint.key);
  const isShown = (taint: Taint): boolean => {
    const has = ({ taints }: NodeSample): boolean => among(taints, taint);
    const cameWithIt = recent.some(({ joinTaints }) => among(joinTaints, taint));
    const isShared = recent.length > 1 && recent.some(({ leftAt }) => leftAt === undefined);
    // Two nodes that were there together may have been tainted in one go.
    const recurs = evidence.repeats(has) && !recent.includes(all[1] as NodeSample);
    return !expired && (recurs || (recent.every(has) && (cameWithIt || isShared)));
  };
  return distinctTaints([
    ...(recent[0]?.taints ?? []).filter(isShown),
    ...declared.filter((taint) => !isRefuted(taint)),
    ...bootTaints.filter((taint) => isLastingTaint(taint) && stays(taint)),
  ]);
}

const amountOf = (allocatable: Record<string, string>, name: string): number =>
  amountsOf({ [name]: allocatable[name] ?? "0" }).get(name) ?? 0;

/** Whether a node's amount of a resource applies to the smallest machine that the group may launch. */
function isRepresentative(
  name: string,
  sample: NodeSample,
  base: NodeTemplate,
  shape: MachineShape | undefined,
): boolean {
  if (!shape || shape.atLeast || name === "ephemeral-storage" || !(name in base.allocatable)) return true;
  const installed = { cpu: shape.cpus * 1000, memory: shape.memoryMiB * 2 ** 20 };
  return Object.entries(installed)
    .filter(([each]) => each === name || !(name in installed))
    .every(([each, most]) => amountOf(sample.allocatable, each) <= most);
}

function quantityFrom(name: string, base: NodeTemplate, evidence: Evidence): string | undefined {
  const amount = ({ allocatable }: Pick<NodeSample, "allocatable">): number => amountOf(allocatable, name);
  const stating = evidence.recent.filter(
    ({ allocatable }) => name in allocatable || name.startsWith("hugepages-"),
  );
  const rising = stating.toSorted((a, b) => amount(a) - amount(b));
  const [newest] = stating;
  const median = rising[(rising.length - 1) >> 1];
  // The newest must count, or the launch that it disproved would be made again.
  const sample = newest?.joinTaints && median && amount(newest) < amount(median) ? newest : median;
  const isShort = (one: NodeSample): boolean => stating.includes(one) && amount(one) < amount(base);
  const counts = sample && (!isShort(sample) || evidence.proves(isShort));
  return (counts ? sample : base).allocatable[name];
}

/** `installed`: the cloud says that the hardware has it. */
function devicesFrom(
  name: string,
  base: NodeTemplate,
  evidence: Evidence,
  installed: boolean,
): string | undefined {
  const amount = ({ allocatable }: Pick<NodeSample, "allocatable">): number => amountOf(allocatable, name);
  const declared = base.allocatable[name];
  const [newest] = evidence.recent;
  // A declared 0 means that some of the group's types have none.
  if (!newest || (declared !== undefined && amount(base) === 0)) return declared;
  const [fewest] = evidence.recent.filter((one) => amount(one) > 0).sort((a, b) => amount(a) - amount(b));
  const isShort = (one: NodeSample): boolean => amount(one) < Math.max(amount(base), 1);
  const mayBeFault = installed || (amount(newest) === 0 && name in newest.allocatable);
  if (isShort(newest) && (mayBeFault ? evidence.repeats(isShort) : evidence.proves(isShort))) {
    return newest.allocatable[name];
  }
  return fewest && !isShort(fewest) && evidence.suggests((one) => !isShort(one))
    ? fewest.allocatable[name]
    : declared;
}

/** With the zone taken out, and the type too where the group no longer launches it. */
function generalised(sample: NodeSample, base: NodeTemplate, isListed: boolean): NodeSample {
  const zone = zoneOf(sample.labels);
  const labels = Object.entries(sample.labels).flatMap(([key, value]) => {
    const general = key === ZONE_ID || (zone && value === zone) ? ZONE_PLACEHOLDER : value;
    const kept = isListed || !INSTANCE_TYPE_LABELS.includes(key) ? general : base.labels[key];
    return kept === undefined ? [] : [[key, kept]];
  });
  return { ...sample, labels: Object.fromEntries(labels) };
}

/** `base` is `templateFromShape`'s, or empty where there is no shape. */
export function correctTemplate(
  base: NodeTemplate,
  shape: MachineShape | undefined,
  samples: readonly NodeSample[],
  now: number,
): NodeTemplate {
  const isListed = ({ instanceType }: NodeSample): boolean =>
    !instanceType || (shape?.instanceTypes?.includes(instanceType) ?? true);
  const all = samples.map((sample) => generalised(sample, base, isListed(sample)));
  const older = all.filter(({ seenAt, leftAt }) => leftAt !== undefined || now - seenAt >= SETTLING_MS);
  const settled = older.length > 0 ? older : all;

  const resourceFrom = (name: string): string | undefined => {
    const applies = (sample: NodeSample): boolean =>
      isListed(sample) && isRepresentative(name, sample, base, shape);
    if (!isDevice(name)) return quantityFrom(name, base, new Evidence(all.filter(applies), now));
    const installed = name === "nvidia.com/gpu" && shape?.resources[name] !== undefined;
    return devicesFrom(name, base, new Evidence(settled.filter(applies), now), installed);
  };
  const names = new Set([base, ...all].flatMap(({ allocatable }) => Object.keys(allocatable)));
  const resources = [...names].map((name) => [name, resourceFrom(name)]);
  const lifecycle = shape?.labels[LABELS.lifecycle];
  const labels = {
    // What earlier nodes got from a program may be yet to come to a new one.
    ...labelsFrom(
      {},
      new Evidence(
        older.map(({ handLabels: _, ...sample }) => sample),
        now,
      ),
    ),
    ...labelsFrom(base.labels, new Evidence(all, now)),
  };
  return {
    ...base,
    // A group can change markets without a change of launch template.
    labels: { ...labels, ...(lifecycle && LABELS.lifecycle in labels && { [LABELS.lifecycle]: lifecycle }) },
    taints: taintsFrom(base.taints, shape?.bootTaints ?? [], new Evidence(settled, now)),
    allocatable: Object.fromEntries(resources.filter(([, quantity]) => quantity !== undefined)),
  };
}
