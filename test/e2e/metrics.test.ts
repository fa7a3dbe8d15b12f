import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { freePort } from "../../src/sandbox/ports.ts";
import { Service } from "../../src/sandbox/service.ts";
import { nodeGroup, pod, retry, useSandbox, withEnv } from "../support/sandbox.ts";
import { outsideTool } from "../support/tools.ts";

const ALERTS = join(process.cwd(), "charts/nodetide/files/alerts.yaml");
const read = (path: string) => readFileSync(path, "utf8");
const { rules } = parse(read(ALERTS)).groups[0];
const { panels } = JSON.parse(read("charts/nodetide/files/grafana-dashboard.json"));
const panelQueries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));

const port = await freePort();
const sandbox = await useSandbox({
  agents: false,
  controller: withEnv({ ENABLE_PROMETHEUS_SERVER: "true", PROMETHEUS_SERVER_PORT: String(port) }),
});
await sandbox.createGroup("workers", { size: 0 });
await sandbox.apply(
  nodeGroup("workers", {
    aws: { autoScalingGroup: "workers" },
    autoscaling: { minSize: 1, maxSize: 3 },
    renewal: {},
  }),
  nodeGroup("typo", { aws: { autoScalingGroup: "wrokers" } }),
  pod("giant", { cpu: "64" }),
);

const scrape = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();

test("the gauges follow the cluster, and name no machine or pod", async () => {
  const lines = await retry(async () => {
    const lines = (await scrape()).split("\n").filter((line) => line.startsWith("nodetide_"));
    expect(lines).toEqual(
      expect.arrayContaining([
        'nodetide_machines{group="workers",phase="Ready"} 1',
        'nodetide_machines{group="workers",phase="Failed"} 0',
        'nodetide_group_max_size{group="workers"} 3',
        'nodetide_group_hourly_cost_dollars{group="workers"} 0.096',
        'nodetide_group_unrequested_cost_ratio{group="workers"} 1',
        'nodetide_hourly_saving_dollars{reason="Consolidated"} 0',
        'nodetide_group_outdated_machines{group="workers"} 0',
        'nodetide_group_nodes_to_replace{group="workers"} 0',
        'nodetide_group_renewal_halted{group="workers"} 0',
        'nodetide_group_condition{group="typo",condition="Ready"} 0',
        'nodetide_pending_pods{verdict="unplaceable"} 1',
        'nodetide_time_to_ready_seconds_count{group="workers",start="cold"} 1',
      ]),
    );
    return lines;
  });
  expect(lines.filter((line) => /"i-|"ip-|giant/.test(line))).toEqual([]);
});

test("the alerts and panels use only metrics that exist, and each metric is documented", async () => {
  const served = [...(await scrape()).matchAll(/^# TYPE (nodetide_\w+)/gm)].map(([, name]) => name);
  const used = [...panelQueries, ...rules.map(({ expr }) => expr)].join().match(/nodetide_\w+/g);
  expect(used.filter((name) => !served.includes(name.replace(/_(bucket|count)$/, "")))).toEqual([]);
  expect(served.filter((name) => !read("docs/reference/metrics.md").includes(`\`${name}\``))).toEqual([]);
});

test("the panels fill the grid, and none covers another", () => {
  const cells = panels.flatMap(({ gridPos: { x, y, w, h } }) =>
    Array.from({ length: w * h }, (_, at) => (y + Math.floor(at / w)) * 24 + x + (at % w)),
  );
  expect(cells.toSorted((a, b) => a - b)).toEqual([...cells.keys()]);
});

test("each alert has its entry in the runbook", () => {
  const entries = [...read("docs/how-to/runbook.md").matchAll(/^## (\w+)$/gm)].map(([, name]) => name);
  expect(rules.map(({ alert }) => alert)).toEqual(entries);
  for (const { alert, annotations } of rules)
    expect(annotations.runbook).toBe(`docs/how-to/runbook.md#${alert.toLowerCase()}`);
});

test("promtool accepts the alerts", async (context) => {
  const output = await sandbox.output(await outsideTool("promtool", context), ["check", "rules", ALERTS]);
  expect(output).toContain(`${rules.length} rules found`);
});

test("a halted roll raises one alert, which ends when the roll goes on", async (context) => {
  const alertname = "NodetideRenewalHalted";
  const { annotations } = rules.find(({ alert }) => alert === alertname);
  const firing = {
    exp_labels: { group: "web", severity: "warning" },
    exp_annotations: { ...annotations, summary: annotations.summary.replace("{{ $labels.group }}", "web") },
  };
  const input_series = ["a", "b"].map((replica) => ({
    series: `nodetide_group_renewal_halted{group="web",instance="${replica}"}`,
    values: "0 0 1 1 1 0",
  }));
  const alert_rule_test = [
    { alertname, eval_time: "1m", exp_alerts: [] },
    { alertname, eval_time: "4m", exp_alerts: [firing] },
    { alertname, eval_time: "5m", exp_alerts: [] },
  ];
  const tests = { rule_files: [ALERTS], tests: [{ interval: "1m", input_series, alert_rule_test }] };
  const file = sandbox.workspace.write("alerts.test.json", JSON.stringify(tests));
  const promtool = await outsideTool("promtool", context);
  expect(await sandbox.output(promtool, ["test", "rules", file])).toContain("SUCCESS");
});

test("a real Prometheus runs every query, and raises just the alerts that apply", async (context) => {
  const command = await outsideTool("prometheus", context);
  const { workspace } = sandbox;
  const address = `127.0.0.1:${await freePort()}`;
  // Two names for one controller stand for two replicas.
  const targets = [`127.0.0.1:${port}`, `localhost:${port}`];
  const config = {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: [ALERTS],
    scrape_configs: [{ job_name: "nodetide", static_configs: [{ targets }] }],
  };
  const args = [
    `--config.file=${workspace.write("prometheus.json", JSON.stringify(config))}`,
    `--storage.tsdb.path=${join(workspace.folder, "prometheus")}`,
    `--web.listen-address=${address}`,
  ];
  const server = await new Service(workspace, {
    name: "prometheus",
    launch: () => ({ command, args, env: {} }),
  }).start();
  const api = async (path: string) => {
    const answer = await (await fetch(`http://${address}/api/v1/${path}`)).json();
    expect(answer, path).toMatchObject({ status: "success" });
    return answer.data;
  };
  const query = async (expr: string) => {
    const query = expr.replaceAll("$group", ".*").replaceAll(/\$__\w*interval/g, "1m");
    return (await api(`query?${new URLSearchParams({ query })}`)).result;
  };

  await retry(async () => {
    expect(await query("up == 1")).toHaveLength(2);
    const { alerts } = await api("alerts");
    expect(alerts.map(({ annotations }) => annotations.summary).sort()).toEqual([
      "No group can make room for 1 pending pods.",
      "NodeGroup typo is not as declared.",
    ]);
  });
  // A scrape that takes over a second leaves no current value until the next.
  await retry(async () => {
    const { groups } = await api("rules");
    expect(groups[0].rules.map(({ health }) => health)).toEqual(rules.map(() => "ok"));
    const [ready] = await Promise.all(panelQueries.map(query));
    expect(ready[0].value[1]).toBe("1");
  });
  await server.kill();
});

test("a group that is deleted takes its gauges with it", async () => {
  await sandbox.kubectl("delete", "nodegroup", "typo");
  await retry(async () => expect(await scrape()).not.toContain('group="typo"'));
});

test("a drain is counted by how it ended", async () => {
  const autoscaling = { maxSize: 3, scaleDownAfter: "1s" };
  await sandbox.apply(nodeGroup("workers", { aws: { autoScalingGroup: "workers" }, autoscaling }));
  await retry(async () =>
    expect(await scrape()).toContain('nodetide_drain_outcomes_total{reason="ScaleDown",outcome="drained"} 1'),
  );
});
