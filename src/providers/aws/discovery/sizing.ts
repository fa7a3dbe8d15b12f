import type { NodeGroupSpec } from "../../../api/node-group-spec.ts";
import { nodeGroupSpec } from "../../../api/node-group-spec.ts";
import { DURATION_PATTERN } from "../../../runtime/time.ts";
import type { FoundGroup } from "../client/discovery.ts";

type Autoscaling = NonNullable<NodeGroupSpec["autoscaling"]>;

/** `None` leaves the size alone: the group is discovered for its tags and its warm pool. */
export type DiscoveredEngine = Autoscaling["engine"] | "None";

/** The fields that discovery keeps in sync. All others are the user's to edit. */
export type Sizing = Pick<
  Autoscaling,
  "minSize" | "maxSize" | "engine" | "scaleDownAfter" | "scaleDownUtilizationPercent"
>;

const OPTIONS = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";
const DEFAULTS = nodeGroupSpec.shape.autoscaling.unwrap().parse({ maxSize: 0 });

/** The fields that an option sets, or why it sets none. */
function readOption(option: string, text: string): Partial<Sizing> | string {
  if (option === "scaledownunneededtime") {
    return DURATION_PATTERN.test(text) && text.length <= 32
      ? { scaleDownAfter: text }
      : "use a duration such as 90s or 10m";
  }
  if (option === "scaledownutilizationthreshold") {
    return text !== "" && Number(text) >= 0 && Number(text) <= 1
      ? { scaleDownUtilizationPercent: Math.round(Number(text) * 100) }
      : "use a number from 0 to 1, such as 0.5";
  }
  return "nodetide has no such setting";
}

/** `ignored` says, for each option tag that has no effect, why not. */
export function sizingFor(
  group: FoundGroup,
  engine: DiscoveredEngine,
): { sizing?: Sizing; ignored: string[] } {
  if (engine === "None") return { ignored: [] };
  const { minSize, maxSize, tags } = group;
  const { scaleDownAfter, scaleDownUtilizationPercent } = DEFAULTS;
  const sizing: Sizing = { minSize, maxSize, engine, scaleDownAfter, scaleDownUtilizationPercent };
  const ignored: string[] = [];
  for (const [key, value] of [...tags].filter(([name]) => name.startsWith(OPTIONS))) {
    const fields = readOption(key.slice(OPTIONS.length), value.trim());
    if (typeof fields === "string") ignored.push(`The tag ${key}=${value} has no effect: ${fields}.`);
    else Object.assign(sizing, fields);
  }
  return { sizing, ignored };
}
