// The rights that a sandbox's agents and controllers have in every end-to-end test: the chart's with all its
// features on, and the published cloud policies. test/e2e/privileges.test.ts takes the features one at a time.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { PodProcess } from "../../src/sandbox/environment.ts";
import { AGENT, CONTROLLER, type Sandbox } from "../../src/sandbox/sandbox.ts";
import { exampleValues, gcpPermissions, iamPolicy, NAMESPACE, renderChart } from "./chart.ts";
import type { clusterHarness } from "./cluster.ts";

const EVERY_RIGHT = {
  controller: {
    autoDiscovery: ["asg:tag=any"],
    bootstrapTokens: true,
    startBeforeEvict: true,
    clusterApi: { enabled: true },
  },
};
/** For an agent that a test starts by hand, which drains by itself. */
const AGENT_ONLY = { ...exampleValues("agent-only"), fullnameOverride: "lone-nodetide" };
const FEATURES = ["labels", "tags", "discovery", "scaling", "warm-pools", "renewal", "queue"];
/** The processes share one network, so a test that wants a port opens it itself. */
const PORTS = /_SERVER(_PORT)?$/;
const REFUSAL = /serviceaccount:[\w-]+:([\w-]*nodetide-(?:agent|controller))\\*" (cannot \w+ resource \S+)/g;

const actionsOf = (features: string[]) =>
  features.flatMap((name) => [iamPolicy(name).Statement].flat().flatMap(({ Action }) => Action));

export async function leastPrivilege(sandbox: Sandbox, cluster: ReturnType<typeof clusterHarness>) {
  const [defaults, ...installs] = await Promise.all([{}, EVERY_RIGHT, AGENT_ONLY].map(renderChart));
  // No workloads, whose pods would take up room on the test's nodes.
  await cluster.apply(...installs.flat().filter(({ kind }) => /ServiceAccount|Role/.test(kind)));
  const tokens = {
    agent: await cluster.serviceAccountToken(NAMESPACE, AGENT),
    controller: await cluster.serviceAccountToken(NAMESPACE, CONTROLLER),
  };
  const containers = defaults.flatMap(({ spec }) => spec?.template?.spec.containers ?? []);
  const published = {
    [AGENT]: actionsOf(["own-hook"]),
    [CONTROLLER]: [
      ...actionsOf(FEATURES),
      ...gcpPermissions("gcp/role.yaml"),
      "iam.serviceAccounts.actAs",
      // Not a permission: the price catalogue is open to every caller.
      "cloudbilling.services.skus.list",
    ],
  };

  return {
    tokens: { ...tokens, agent: await cluster.serviceAccountToken(NAMESPACE, `lone-${AGENT}`) },

    /** The process as the chart's defaults start it. What the sandbox sets, and then the test, goes over that. */
    asCharted(pod: PodProcess): PodProcess {
      const { name, args, env } = containers.find((container) => container.name === pod.args[0]);
      const settings = env.flatMap((one) =>
        one.value && !PORTS.test(one.name) ? [[one.name, one.value]] : [],
      );
      return { ...pod, args, token: tokens[name], env: { ...Object.fromEntries(settings), ...pod.env } };
    },

    /** Each call that the chart's roles refused, or that no published policy allows. */
    oversteps() {
      const { logFolder } = cluster.workspace;
      const refused = readdirSync(logFolder)
        .filter((name) => !/^(etcd|kube-)/.test(name))
        .flatMap((name) => [...readFileSync(join(logFolder, name), "utf8").matchAll(REFUSAL)])
        .map(([, account, refusal]) => `${account} ${refusal}`);
      const unpublished = [...sandbox.aws.calls, ...sandbox.gcp.calls]
        // IAM has no actions of their own for SQS's batches.
        .filter(
          ({ caller, action }) =>
            published[caller]?.includes(action.replace(/^(sqs:\w+)Batch$/, "$1")) === false,
        )
        .map(({ caller, action }) => `${caller} called ${action}`);
      return [...new Set([...refused, ...unpublished])];
    },
  };
}
