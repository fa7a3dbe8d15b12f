import { delimiter, dirname, join } from "node:path";
import type { Cluster } from "./cluster.ts";
import type { Launch } from "./workspace.ts";

export type Env = Record<string, string>;

/** Nothing listens here, so a look-up that would otherwise go to a real address fails at once. */
const NOWHERE = "127.0.0.1:1";

const AWS_SERVICES = ["AUTO_SCALING", "EC2", "EKS", "EVENTBRIDGE", "PRICING", "SNS", "SQS", "SSM", "STS"];

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

export const shellExports = (env: Env): string =>
  Object.entries(env)
    .map(([name, value]) => `export ${name}=${quoted(value)}\n`)
    .join("");

/**
 * Hides the caller's own profiles and credentials, and leaves no default that leads to a real cloud.
 * These are laid over the caller's environment, where they can empty a variable but not remove it.
 */
export function isolation({ workspace }: Pick<Cluster, "workspace">): Env {
  return {
    // The AWS CLI takes an empty AWS_PROFILE for the name of a profile, which must then exist.
    AWS_CONFIG_FILE: workspace.write("aws/config", '[default]\n[profile ""]\n'),
    AWS_SHARED_CREDENTIALS_FILE: workspace.write("aws/credentials", ""),
    AWS_PROFILE: "",
    AWS_DEFAULT_PROFILE: "",
    AWS_SESSION_TOKEN: "",
    AWS_SECURITY_TOKEN: "",
    AWS_ENDPOINT_URL: `http://${NOWHERE}`,
    ...Object.fromEntries(AWS_SERVICES.map((service) => [`AWS_ENDPOINT_URL_${service}`, ""])),
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "false",
    AWS_USE_FIPS_ENDPOINT: "false",
    AWS_USE_DUALSTACK_ENDPOINT: "false",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_EC2_METADATA_SERVICE_ENDPOINT: `http://${NOWHERE}`,
    INSTANCE_METADATA_URL: `http://${NOWHERE}`,
    CLOUDSDK_CONFIG: join(workspace.folder, "gcloud"),
    GOOGLE_APPLICATION_CREDENTIALS: "",
    METADATA_SERVER_DETECTION: "",
    GCE_METADATA_IP: "",
    GCE_METADATA_HOST: NOWHERE,
    NODETIDE_GCP_ENDPOINT: `http://${NOWHERE}`,
  };
}

/** What a person's shell needs to reach the cluster with `kubectl` and `nodetide`. */
export function shellEnvironment(cluster: Cluster, program: string): Env {
  const { workspace, binaries, kubeconfig } = cluster;
  const script = (name: string, ...command: string[]): string =>
    workspace.write(`bin/${name}`, `#!/bin/sh\nexec ${command.map(quoted).join(" ")} "$@"\n`, 0o700);
  script("kubectl", binaries.kubectl);
  const bin = dirname(script("nodetide", process.execPath, program));
  const noProxy = [process.env.no_proxy || process.env.NO_PROXY, "127.0.0.1"].filter(Boolean).join(",");
  return {
    PATH: [bin, process.env.PATH].filter(Boolean).join(delimiter),
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(workspace.folder, "kube-cache"),
    NO_PROXY: noProxy,
    no_proxy: noProxy,
  };
}

/** One nodetide process, in the terms of a pod. */
export interface PodProcess {
  /** What follows `nodetide`. */
  args: string[];
  env: Env;
  /** Its service account's token and namespace. */
  token: string;
  namespace: string;
}

/** Runs nodetide as a pod would: with a service account's folder, no kubeconfig, and nothing of the caller's. */
export function launchInPod(
  cluster: Pick<Cluster, "workspace" | "controlPlane">,
  program: string,
  name: string,
  pod: PodProcess,
): Launch {
  const { workspace, controlPlane } = cluster;
  workspace.write(`pods/${name}/ca.crt`, controlPlane.ca);
  workspace.write(`pods/${name}/namespace`, pod.namespace);
  const folder = dirname(workspace.write(`pods/${name}/token`, pod.token));
  return {
    command: process.execPath,
    args: [program, ...pod.args],
    env: {
      HOME: folder,
      TMPDIR: folder,
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      KUBERNETES_SERVICE_PORT: String(controlPlane.port),
      NODETIDE_SERVICE_ACCOUNT_DIR: folder,
      ...pod.env,
    },
  };
}
