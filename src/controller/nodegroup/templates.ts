import type { NodeGroupStatus, NodeTemplate } from "../../api/node-group.ts";
import type { NodeSample } from "../../api/node-sample.ts";
import { placementKey } from "../../api/placement.ts";
import { INSTANCE_TYPE, ZONE_ID, zoneOf } from "../../api/well-known-labels.ts";
import { templateFromShape, zonalTemplates } from "../../cluster/templates.ts";
import { correctTemplate } from "../../cluster/templates-evidence.ts";
import { sampleFromTemplate, updateSamples } from "../../cluster/templates-samples.ts";
import type { MachineShape } from "../../inventory/machine-shape.ts";
import { NODES } from "../../kube/resources.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { Provider, ReconcileState } from "../../providers/provider.ts";
import { TerminalError } from "../../runtime/errors.ts";
import { shortHash } from "../../runtime/hash.ts";

type Context = Pick<LeaderContext, "kube" | "cache" | "log">;

const BLANK: NodeTemplate = { labels: {}, taints: [], allocatable: {} };

async function samplesOf(
  { machines, status, now }: ReconcileState,
  { kube }: Context,
  shapeKey: string,
  type?: string,
): Promise<NodeSample[]> {
  const isOfType = ({ instanceType }: { instanceType?: string }): boolean => !type || instanceType === type;
  const known = status.shapeKey === shapeKey ? status.samples?.filter(isOfType) : undefined;
  const ready = machines.filter(({ phase, outdated }) => phase === "Ready" && !outdated);
  const nodes = ready.filter(isOfType).flatMap(({ node }) => node ?? []);
  const [stored] = status.templates ?? [];
  if (stored && !type && !status.samples && nodes.length === 0) return [sampleFromTemplate(stored, now)];
  const observation = { nodes, now, isNew: () => known !== undefined };
  return await updateSamples(known ?? [], observation, ({ metadata }) => kube.get(NODES, metadata.name));
}

/** A zone has one id throughout an account, so any Node in that zone has it. */
function knownZoneIds({ cloud, status }: ReconcileState, { cache }: Context): Record<string, string> {
  const idsIn = (all: { labels?: Record<string, string> }[]): Record<string, string> =>
    Object.fromEntries(
      all.flatMap(({ labels }) => (labels?.[ZONE_ID] ? [[zoneOf(labels), labels[ZONE_ID]]] : [])),
    );
  const stored = idsIn(status.templates ?? []);
  if (cloud.zones.every((zone) => zone in stored)) return stored;
  return { ...stored, ...idsIn(cache.nodes.list().map(({ metadata }) => metadata)) };
}

/** Each type is corrected by its own nodes. One that has had none takes its labels and taints from the others'. */
async function templatesByType(
  state: ReconcileState,
  context: Context,
  provider: Provider,
  shapeKey: string,
): Promise<NodeGroupStatus> {
  const { group, cloud, status, now } = state;
  const { placements = [] } = cloud;
  const types = [...new Set(placements.map(({ instanceType }) => instanceType))];
  const sampled = new Set([...types, ...(status.samples ?? []).flatMap((one) => one.instanceType ?? [])]);
  const byType = await Promise.all([...sampled].map((type) => samplesOf(state, context, shapeKey, type)));
  const samples = byType.flat().sort((a, b) => b.createdAt - a.createdAt);
  const templates: NodeTemplate[] = [];
  for (const [index, type] of types.entries()) {
    const shape = { ...(await provider.shape(cloud, type)), instanceTypes: [type] };
    const own = byType[index] ?? [];
    const base = correctTemplate(templateFromShape(shape, group), shape, own.length > 0 ? own : samples, now);
    const zones = placements.flatMap(({ zone, instanceType }) => (instanceType === type ? zone : []));
    for (const template of zonalTemplates(group, { ...cloud, zones }, base)) {
      const placement = placementKey({ zone: zoneOf(template.labels), instanceType: type });
      templates.push({ ...template, labels: { ...template.labels, [INSTANCE_TYPE]: type }, placement });
    }
  }
  return { shapeKey, samples, templates };
}

export async function templatesFor(
  state: ReconcileState,
  context: Context,
  provider: Provider,
): Promise<NodeGroupStatus> {
  const { group, cloud } = state;
  if (cloud.zones.length === 0 || cloud.placements?.length === 0) return {};
  const inputs = JSON.stringify([cloud.shapeKey, group.spec.autoscaling?.nodeHints]);
  const shapeKey = shortHash(inputs, 16);
  if (cloud.placements && group.spec.autoscaling) return templatesByType(state, context, provider, shapeKey);
  return templatesByZone(state, context, provider, shapeKey);
}

async function templatesByZone(
  state: ReconcileState,
  context: Context,
  provider: Provider,
  shapeKey: string,
): Promise<NodeGroupStatus> {
  const { group, cloud, status, now } = state;
  const samples = await samplesOf(state, context, shapeKey);
  let shape: MachineShape | undefined;
  try {
    if (group.spec.autoscaling) shape = await provider.shape(cloud);
  } catch (error) {
    const isCurrent = status.shapeKey === shapeKey && status.templates !== undefined;
    if (!isCurrent && samples.length === 0) throw error;
    context.log.debug({ error }, "Could not read the group's shape, so the last known one is used");
    if (isCurrent && (samples.length === 0 || !(error instanceof TerminalError))) return { samples };
  }
  if (!shape && samples.length === 0) return { shapeKey, samples, templates: undefined };
  const base = correctTemplate(shape ? templateFromShape(shape, group) : BLANK, shape, samples, now);
  const templates = zonalTemplates(group, cloud, base, {
    ...(ZONE_ID in base.labels && knownZoneIds(state, context)),
    ...shape?.zoneIds,
  });
  return { shapeKey, samples, templates };
}
