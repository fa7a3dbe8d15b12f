// A real kube-scheduler that tells which nodes would take a pod, and binds nothing. It passes those nodes to an
// extender, which notes them and refuses them all, so any number of pods can be asked about at once.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { keyOf } from "../../../src/api/objects.ts";
import { Informer } from "../../../src/kube/informer.ts";
import { PODS } from "../../../src/kube/resources.ts";
import { startCluster } from "../../../src/sandbox/cluster.ts";
import { schedulerConfig } from "../../../src/sandbox/control-plane/arguments.ts";
import { Service } from "../../../src/sandbox/service.ts";
import { waitFor } from "../../support/wait.ts";

/** With no controllers and no kubelets, nothing would make the account or lift the taints and finalizers. */
const SKIPPED_ADMISSION = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection,RuntimeClass";

export async function startScheduler() {
  const cluster = await startCluster({
    apiOnly: true,
    apiServerArgs: [`--disable-admission-plugins=${SKIPPED_ADMISSION}`, "--delete-collection-workers=8"],
  });
  const { kube, workspace, binaries, kubeconfig, log, signal } = cluster;
  const accepted = new Map<string, string[]>();
  const extender = createServer(async (request, response) => {
    const { Pod, NodeNames } = await json(request);
    accepted.set(Pod.metadata.uid, NodeNames);
    response.end(JSON.stringify({ NodeNames: [] }));
  });
  await once(extender.listen(0, "127.0.0.1"), "listening");

  const config = {
    ...schedulerConfig(kubeconfig),
    percentageOfNodesToScore: 100,
    // Each pod is tried once.
    podInitialBackoffSeconds: 3600,
    podMaxBackoffSeconds: 3600,
    profiles: [{ plugins: { multiPoint: { disabled: [{ name: "DefaultPreemption" }] } } }],
    extenders: [
      {
        urlPrefix: `http://127.0.0.1:${extender.address().port}`,
        filterVerb: "filter",
        nodeCacheCapable: true,
      },
    ],
  };
  const args = [
    "--secure-port=0",
    "--feature-gates=SchedulerPopFromBackoffQ=false",
    `--config=${workspace.write("scheduler.json", JSON.stringify(config))}`,
  ];
  const launch = () => ({ command: binaries["kube-scheduler"], args, env: { HOME: workspace.folder } });
  await new Service(workspace, { name: "kube-scheduler", launch }).start();
  const waiting = new Informer(kube, PODS, { log, fieldSelector: "spec.nodeName=" });
  void waiting.run(signal);

  return {
    kube,

    /** Creates the pod, and gives it with the names of the nodes that would take it. */
    async ask(manifest) {
      const { metadata } = await kube.create(PODS, manifest);
      const pod = await waitFor(
        () => {
          const seen = waiting.get(keyOf({ metadata }));
          return seen?.metadata.uid === metadata.uid && seen.status?.conditions ? seen : false;
        },
        { intervalMs: 50 },
      );
      const nodes = accepted.get(metadata.uid) ?? [];
      accepted.delete(metadata.uid);
      return { pod, nodes };
    },

    async close() {
      await cluster.close();
      extender.close();
    },
  };
}

export type Scheduler = Awaited<ReturnType<typeof startScheduler>>;
