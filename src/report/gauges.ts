import { Gauge, type Registry } from "prom-client";
import { PHASES } from "../api/node-group.ts";
import { roundPrice } from "../api/prices.ts";
import { SECOND } from "../runtime/time.ts";
import { type GroupReport, POD_VERDICTS, type Report, SAVING_REASONS } from "./model.ts";

type Sample = [labels: Record<string, string>, value: number];

interface Definition {
  help: string;
  labels: string[];
  samples(report: Report): Sample[];
}

const ofGroups = (help: string, value: (group: GroupReport) => number | undefined): Definition => ({
  help,
  labels: ["group"],
  samples: ({ groups }) =>
    groups.flatMap((group): Sample[] => {
      const number = value(group);
      return number === undefined ? [] : [[{ group: group.name }, number]];
    }),
});

/** Labels hold names of groups and fixed words, never a machine or a pod. */
const GAUGES: Record<string, Definition> = {
  nodetide_machines: {
    help: "Machines in each phase; the group is empty for Nodes that are in none",
    labels: ["group", "phase"],
    samples: ({ groups, ungrouped }) =>
      PHASES.flatMap((phase): Sample[] => [
        ...groups.map(({ name, counts }): Sample => [{ group: name, phase }, counts[phase]]),
        [{ group: "", phase }, ungrouped.filter((machine) => machine.phase === phase).length],
      ]),
  },
  nodetide_group_target_size: ofGroups("The size that the group is heading for", (group) => group.targetSize),
  nodetide_group_min_size: ofGroups("The least that the group may have", (group) => group.minSize),
  nodetide_group_max_size: ofGroups("The most that the group may have", (group) => group.maxSize),
  nodetide_group_paused: ofGroups("1 while the group is paused", (group) => Number(group.paused)),
  nodetide_group_outdated_machines: ofGroups(
    "Machines in service that were made from another template version than the group's",
    (group) => group.renewal?.outdated,
  ),
  nodetide_group_nodes_to_replace: ofGroups(
    "Nodes that are due to be replaced, or are being replaced",
    (group) => group.renewal?.toReplace,
  ),
  nodetide_group_renewal_halted: ofGroups(
    "1 while a bad template version has halted the group's roll",
    ({ renewal }) => renewal && Number(renewal.state === "Halted"),
  ),
  nodetide_group_hourly_cost_dollars: ofGroups(
    "What the group's running machines cost, at list prices or those of --prices; absent where a price is unknown",
    (group) => group.hourlyCost,
  ),
  nodetide_group_unrequested_cost_ratio: ofGroups(
    "The share of that cost which pays for CPU and memory that no pod requests",
    ({ unrequestedPercent }) => unrequestedPercent && unrequestedPercent / 100,
  ),
  nodetide_hourly_saving_dollars: {
    help: "What the commands under way will save, at list prices or those of --prices",
    labels: ["reason"],
    samples: ({ savings }) =>
      SAVING_REASONS.map((reason): Sample => {
        const own = savings.filter((one) => one.reason === reason && one.step !== "rollingBack");
        return [{ reason }, roundPrice(own.reduce((sum, one) => sum + one.hourlySaving, 0))];
      }),
  },
  nodetide_group_condition: {
    help: "1 while a condition of the group is true, otherwise 0",
    labels: ["group", "condition"],
    samples: ({ groups }) =>
      groups.flatMap(({ name, conditions }) =>
        conditions.map(({ type, ok }): Sample => [{ group: name, condition: type }, Number(ok)]),
      ),
  },
  nodetide_oldest_drain_seconds: {
    help: "The age of the oldest drain that still has pods to move; 0 with none",
    labels: ["group"],
    samples: ({ groups, drains, at }) =>
      ["", ...groups.map(({ name }) => name)].map((name): Sample => {
        const open = drains.filter(({ group = "", step }) => group === name && step !== "drained");
        const ages = open.map(({ since = at }) => (Date.parse(at) - Date.parse(since)) / SECOND);
        return [{ group: name }, Math.max(0, ...ages)];
      }),
  },
  nodetide_pending_pods: {
    help: "Unschedulable pods, by what the planner makes of them; 0 unless this replica watches pods",
    labels: ["verdict"],
    samples: ({ pending }) =>
      POD_VERDICTS.map(
        (verdict): Sample => [
          { verdict },
          pending.reduce((sum, each) => sum + (each.verdict === verdict ? each.pods.length : 0), 0),
        ],
      ),
  },
  nodetide_kubernetes_stale: {
    help: "1 while this replica's watches cannot reach the API server",
    labels: [],
    samples: ({ gaps }) => [[{}, Number(gaps.some(({ state }) => state === "stale"))]],
  },
};

/** `latest` is asked once for each gauge at each scrape, so it should keep its answer for a moment. */
export function registerGauges(registry: Registry, latest: () => Report): void {
  for (const [name, { help, labels, samples }] of Object.entries(GAUGES)) {
    const gauge: Gauge = new Gauge({
      name,
      help,
      labelNames: labels,
      registers: [registry],
      collect() {
        // A group that is gone takes its series with it.
        gauge.reset();
        for (const [values, value] of samples(latest())) gauge.set(values, value);
      },
    });
  }
}
