import { CheapestMix } from "./cheapest-mix.ts";
import { Cluster } from "./cluster.ts";
import { Expander } from "./expander.ts";
import { GroupInfo } from "./group-info.ts";
import { Packer } from "./packer.ts";
import { KeepAway, KeepNear, KeepSpread } from "./pod-rules.ts";
import { Domains, Tally } from "./tally.ts";
import { EMPTY_SNAPSHOT, type PlanGroup } from "./types.ts";

let specimens: object[] | undefined;

/**
 * When a process has been idle, V8 collects more thoroughly, and discards the optimized code of every class that has no
 * instance left. Compiling it again costs as much CPU as a large plan, so an empty instance of each busy class is kept.
 */
export function keepSpecimens(): void {
  if (specimens) return;
  const cluster = new Cluster(EMPTY_SNAPSHOT);
  const group: Partial<PlanGroup> = { nodes: [], templates: [], upcoming: [] };
  const term = { key: "", topologyKey: "", selector: {}, namespaces: [], namespaceSelector: {} };
  const tally = new Tally("", new Domains("", () => true));
  const spread = { term, maxSkew: 1, minDomains: 1, honorsAffinity: true, honorsTaints: true };
  specimens = [
    new GroupInfo(cluster, group as PlanGroup),
    new KeepAway("anti", term, tally),
    new KeepNear([], [], true),
    new KeepSpread(spread, "", tally, true),
    new Packer([]),
    new CheapestMix([], [], new Map()),
    new Expander([], new Map()),
  ];
}
