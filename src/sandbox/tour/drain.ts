// The scene that the scale-in and Spot chapters share: a service on two nodes, one of which is drained.

import { PODS } from "../../kube/resources.ts";
import { childController } from "../../runtime/signals.ts";
import type { GroupOptions } from "../auto-scaling-groups.ts";
import { budget, deployment } from "../manifests.ts";
import { GROUP_LABEL, type Stage } from "./stage.ts";

const REPLICAS = 4;

/** Creates a group, a Deployment and a budget, all called `app`, and returns the names of the nodes. */
export async function serveOnTwoNodes(
  stage: Stage,
  app: string,
  options: GroupOptions = {},
): Promise<string[]> {
  const nodes = await stage.addGroup(app, { ...options, size: 2 });
  const spread = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "DoNotSchedule",
    nodeTaintsPolicy: "Honor",
    labelSelector: { matchLabels: { app } },
  };
  await stage.apply(
    deployment(app, {
      replicas: REPLICAS,
      nodeSelector: { [GROUP_LABEL]: app },
      startSeconds: 1,
      spec: { topologySpreadConstraints: [spread] },
    }),
    budget(app, { minAvailable: REPLICAS - 1 }),
  );
  await stage.until(`the pods of ${app} to serve on both nodes`, async () => {
    const [first, ...others] = stage.serving(app);
    if (!first || others.length !== REPLICAS - 1) return false;
    if (others.some((pod) => pod.spec?.nodeName !== first.spec?.nodeName)) return true;
    // A scheduler that has yet to see one node open puts all on the other, and the drain would have no pods.
    await stage.sandbox.cluster.kube.delete(PODS, first.metadata);
    return false;
  });
  return nodes.map(({ metadata }) => metadata.name);
}

/** Calls `disturb`, and narrates the drain that follows. Returns the name of the drained node. */
export async function narrateDrain(stage: Stage, app: string, disturb: () => unknown): Promise<string> {
  const before = stage.serving(app);
  stage.say(`"${app}" has ${before.length} pods on two nodes, and a budget that lets one be down at a time.`);
  const watching = childController();
  let fewest = before.length;
  stage.pods.onChange(() => {
    fewest = Math.min(fewest, stage.serving(app).length);
  }, watching.signal);
  await disturb();

  const node = await stage.until("a node to be cordoned", () =>
    before.map((pod) => pod.spec?.nodeName ?? "").find((name) => stage.nodes.get(name)?.spec?.unschedulable),
  );
  stage.say(`${node} is cordoned.`);
  const staying = new Set(
    before.filter((pod) => pod.spec?.nodeName === node).map((pod) => pod.metadata.name),
  );
  while (staying.size > 0) {
    const gone = await stage.until(`the pods to leave ${node}`, () =>
      [...staying].find((name) => !stage.pods.get(`default/${name}`)),
    );
    staying.delete(gone);
    stage.say(`${gone} has left it.`);
  }
  await stage.until(`all pods of ${app} to serve again`, () => stage.serving(app).length === REPLICAS);
  watching.abort();
  if (fewest < REPLICAS - 1)
    throw new Error(`The budget was broken: only ${fewest} pods of ${app} were serving.`);
  stage.say(`All ${REPLICAS} pods serve again, and never fewer than ${fewest} did.`);
  return node;
}
