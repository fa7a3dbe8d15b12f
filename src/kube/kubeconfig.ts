import { existsSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { delimiter } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { messageOf, UsageError } from "../runtime/errors.ts";
import type { Connection } from "./connection.ts";

/** Merges as kubectl does: the first file to define a name wins, and a missing file is passed over. */
function load(paths: string): KubeConfig {
  const files = paths.split(delimiter).filter((path) => path && existsSync(path));
  if (files.length === 0)
    throw new UsageError(`Kubeconfig ${paths} does not exist. Check --kubeconfig or KUBECONFIG.`);
  const configs = files.map((file) => {
    const config = new KubeConfig();
    try {
      config.loadFromFile(file);
    } catch (error) {
      // A YAML error goes on to quote the file, which holds keys.
      throw new UsageError(`Cannot read kubeconfig ${file}: ${messageOf(error).split("\n")[0]}`);
    }
    return config;
  });
  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: configs.flatMap((config) => config.clusters),
    users: configs.flatMap((config) => config.users),
    contexts: configs.flatMap((config) => config.contexts),
    currentContext: configs.find((config) => config.currentContext)?.currentContext ?? "",
  });
  return merged;
}

export function connectWithKubeconfig(paths: string, context?: string): Connection {
  const config = load(paths);
  if (context) config.setCurrentContext(context);
  const cluster = config.getCurrentCluster();
  if (!cluster) {
    const known = config.contexts.map(({ name }) => name).join(", ") || "none";
    throw new UsageError(
      `Kubeconfig ${paths} has no cluster for context "${config.currentContext}". Its contexts: ${known}.`,
    );
  }
  return {
    server: cluster.server,
    namespace: config.getContextObject(config.currentContext)?.namespace ?? "default",
    async credentials() {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options);
      // The library's own agent keeps no connection alive; only a proxy needs it.
      if (!cluster.proxyUrl) delete options.agent;
      return { ...options, servername: cluster.tlsServerName };
    },
  };
}
