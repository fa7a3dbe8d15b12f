// A workload cluster, its management cluster and the GCP provider. Cluster API's core is the test's to add.

import { readFileSync } from "node:fs";
import { afterAll, expect } from "vitest";
import { parse } from "yaml";
import { EVENTS } from "../../../src/kube/resources.ts";
import { sleep } from "../../../src/runtime/time.ts";
import { startCluster } from "../../../src/sandbox/cluster.ts";
import { clusterHarness } from "../cluster.ts";
import { CONTROLLER, retry, useSandbox, waitFor, withEnv } from "../sandbox.ts";
import { installKinds, PROVIDER_KINDS } from "./kinds.ts";
import { GcpProvider } from "./provider.ts";

/** Gives nodetide no more rights than the docs do, and returns its kubeconfig. */
async function grantRights(management: ReturnType<typeof clusterHarness>) {
  await management.apply(parse(readFileSync("examples/gcp/cluster-api-role.yaml", "utf8")));
  await management.kubectl("create", "serviceaccount", "nodetide");
  const binding = ["--clusterrole=nodetide-cluster-api", "--serviceaccount=default:nodetide"];
  await management.kubectl("create", "rolebinding", "nodetide", ...binding);
  const token = await management.serviceAccountToken("default", "nodetide");
  return management.controlPlane.writeKubeconfig("nodetide.kubeconfig", token);
}

export async function useScene() {
  const [sandbox, management] = await Promise.all([
    useSandbox({ controller: false, agents: false }),
    startCluster().then((cluster) => clusterHarness(cluster)),
  ]);
  afterAll(() => management.close());
  const { gcp } = sandbox;
  gcp.settings.preemptionSeconds = 0.5;
  gcp.settings.permissions = { [CONTROLLER]: ["compute.instances.get", "compute.instances.list"] };
  const kubeconfig = await grantRights(management);

  async function keepRunning(part: { pass(): Promise<void> }) {
    const { signal } = management;
    while (!signal.aborted) {
      await part.pass().catch((error) => signal.aborted || sandbox.log.warn({ error }, "A stand-in failed"));
      await sleep(200, signal);
    }
  }
  await installKinds(management.kube, PROVIDER_KINDS);
  const provider = new GcpProvider(management.kube, sandbox.kube, gcp);
  void keepRunning(provider);

  return {
    sandbox,
    management,
    keepRunning,
    vmNamed: (name: string) => gcp.instances().find((vm) => vm.name === name),

    startController: (env = {}) =>
      sandbox.startController(
        withEnv({
          NODETIDE_CLUSTER_API: "true",
          NODETIDE_MANAGEMENT_KUBECONFIG: kubeconfig,
          NODETIDE_CLUSTER_API_NAMESPACE: "default",
          ...env,
        }),
      ),

    /** From now on, a VM that is made again under this name cannot join. */
    async expireToken(name: string) {
      const joiner = sandbox.clientFor(await provider.expireToken(name));
      // The API server remembers for some seconds that a token was good.
      await retry(() =>
        expect(joiner.request({ method: "GET", path: "/api" })).rejects.toThrow("Unauthorized"),
      );
      joiner.close();
    },

    /** Waits until one of these Machines has an Event that says why it is not replaced. */
    refusal: (names: string[], words: string) =>
      waitFor(async () => {
        const events = await management.kube.list(EVENTS, { fieldSelector: "reason=NotReplacing" });
        return events.some(
          ({ involvedObject, message }) => names.includes(involvedObject.name) && message.includes(words),
        );
      }),
  };
}
