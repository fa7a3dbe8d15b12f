// Runs Cluster API's own core controller, with its CRDs and its webhooks, against a management cluster.

import { dirname, resolve } from "node:path";
import { makeCertificates } from "../../../src/sandbox/control-plane/certificates.ts";
import { freePort } from "../../../src/sandbox/ports.ts";
import { Service } from "../../../src/sandbox/service.ts";
import type { clusterHarness } from "../cluster.ts";
import { kindsOf } from "./kinds.ts";

const { NODETIDE_TEST_CAPI_MANAGER: MANAGER, NODETIDE_TEST_CAPI_CRDS: CRDS } = process.env;

export const whyNoRealCore =
  MANAGER && CRDS
    ? undefined
    : "set NODETIDE_TEST_CAPI_MANAGER to Cluster API's core controller, and NODETIDE_TEST_CAPI_CRDS to the folder of its CRDs";

function webhooks(verb: "mutate" | "validate", port: number, ca: string) {
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: `${verb === "mutate" ? "Mutating" : "Validating"}WebhookConfiguration`,
    metadata: { name: "cluster-api" },
    webhooks: Object.values(kindsOf("v1beta2")).map(({ kind, plural }) => ({
      name: `${plural}.cluster.x-k8s.io`,
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      clientConfig: {
        url: `https://127.0.0.1:${port}/${verb}-cluster-x-k8s-io-v1beta2-${kind.toLowerCase()}`,
        caBundle: btoa(ca),
      },
      rules: [
        {
          apiGroups: ["cluster.x-k8s.io"],
          apiVersions: ["v1beta2"],
          resources: [plural],
          operations: ["CREATE", "UPDATE"],
        },
      ],
    })),
  };
}

/** Until its webhooks answer, writes to its kinds are refused. */
export async function startRealCore(management: ReturnType<typeof clusterHarness>) {
  const { workspace, kubeconfig } = management;
  await management.kubectl("create", "--filename", resolve(CRDS));
  await management.kubectl("wait", "--for=condition=Established", "crd", "--all");
  const { ca, cert, key } = await makeCertificates();
  workspace.write("webhook/tls.key", key);
  const port = await freePort();
  await management.apply(webhooks("mutate", port, ca), webhooks("validate", port, ca));
  const args = [
    `--kubeconfig=${kubeconfig}`,
    `--webhook-cert-dir=${dirname(workspace.write("webhook/tls.crt", cert))}`,
    `--webhook-port=${port}`,
    "--diagnostics-address=0",
    "--health-addr=0",
  ];
  const launch = () => ({ command: resolve(MANAGER), args, env: { HOME: workspace.folder } });
  return new Service(workspace, { name: "cluster-api", launch }).start();
}
