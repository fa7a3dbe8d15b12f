import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../runtime/errors.ts";
import { readNamed } from "../runtime/files.ts";
import type { Connection } from "./transport.ts";

export type { Connection };

interface ConnectOptions {
  kubeconfig?: string;
  context?: string;
  serviceHost?: string;
  servicePort?: string;
  env?: NodeJS.ProcessEnv;
}

async function connectInCluster(host: string, port: string, folder: string): Promise<Connection> {
  if (!existsSync(join(folder, "token"))) {
    throw new UsageError(
      `No service account token in ${folder}. Set automountServiceAccountToken on the pod, or pass --kubeconfig.`,
    );
  }
  const read = async (file: string): Promise<string> => readNamed(join(folder, file)).toString().trim();
  return {
    server: `https://${host.includes(":") ? `[${host}]` : host}:${port}`,
    serviceName: "kubernetes.default.svc",
    namespace: await read("namespace").catch(() => "default"),
    credentials: async () => ({
      ca: await read("ca.crt"),
      headers: { authorization: `Bearer ${await read("token")}` },
    }),
  };
}

/** Finds the cluster: the flag, then KUBECONFIG, then the pod's service account, then ~/.kube/config. */
export async function connect({ env = process.env, ...options }: ConnectOptions = {}): Promise<Connection> {
  const named = options.kubeconfig || env.KUBECONFIG;
  const host = options.serviceHost || env.KUBERNETES_SERVICE_HOST;
  if (!named && host) {
    const folder = env.NODETIDE_SERVICE_ACCOUNT_DIR || "/var/run/secrets/kubernetes.io/serviceaccount";
    return connectInCluster(host, options.servicePort || env.KUBERNETES_SERVICE_PORT || "443", folder);
  }
  const paths = named || join(homedir(), ".kube", "config");
  if (!named && !existsSync(paths)) {
    throw new UsageError("No cluster found. Pass --kubeconfig, set KUBECONFIG, or run in a pod.");
  }
  // The library costs more memory than the whole agent, so a pod never loads it.
  const { connectWithKubeconfig } = await import("./kubeconfig.ts");
  return connectWithKubeconfig(paths, options.context);
}
