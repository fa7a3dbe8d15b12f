import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { delimiter, dirname, resolve, sep } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Cluster, Context, User } from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { messageOf, UsageError } from "../runtime/errors.ts";
import type { Connection } from "./connection.ts";

type Login = User & { tokenFile?: string };

interface Kubeconfig {
  clusters: Cluster[];
  contexts: Context[];
  users: Login[];
  currentContext?: string;
}

/** Adds what kubectl does for a user and the library does not. */
function completed(user: User, tokenFile: string | undefined, folder: string): Login {
  const { command, apiVersion, env } = user.exec ?? {};
  const info = JSON.stringify({ apiVersion, kind: "ExecCredential", spec: { interactive: false } });
  return {
    ...user,
    tokenFile: tokenFile && resolve(folder, tokenFile),
    exec: user.exec && {
      ...user.exec,
      command: command?.includes(sep) ? resolve(folder, command) : command,
      env: [...(env ?? []), { name: "KUBERNETES_EXEC_INFO", value: info }],
    },
  };
}

function read(file: string): Kubeconfig {
  const document = parse(readFileSync(file, "utf8"), { merge: true, logLevel: "error" }) ?? {};
  const config = new KubeConfig();
  // A half-written entry for another cluster must not stand in the way of this one.
  config.loadFromString(JSON.stringify(document), { onInvalidEntry: "filter" });
  config.makePathsAbsolute(dirname(file));
  const tokenFileOf = ({ name }: User): string | undefined =>
    document.users.find((entry?: User) => entry?.name === name).user?.tokenFile;
  const { clusters, contexts, currentContext } = config;
  const users = config.users.map((user) => completed(user, tokenFileOf(user), dirname(file)));
  return { clusters, contexts, users, currentContext };
}

/** Merges as kubectl does: the first file to define a name wins, and a missing file is passed over. */
function load(paths: string): Kubeconfig {
  const files = paths.split(delimiter).filter((path) => path && existsSync(path));
  if (files.length === 0) {
    throw new UsageError(`Kubeconfig ${paths} does not exist. Check --kubeconfig or KUBECONFIG.`);
  }
  const configs = files.map((file) => {
    try {
      return read(file);
    } catch (error) {
      // A YAML error goes on to quote the file, which holds keys.
      const [why] = messageOf(error).split(/:?\n/);
      throw new UsageError(`Cannot read kubeconfig ${file}: ${why}. Check it with "kubectl config view".`);
    }
  });
  return {
    clusters: configs.flatMap((config) => config.clusters),
    users: configs.flatMap((config) => config.users),
    contexts: configs.flatMap((config) => config.contexts),
    currentContext: configs.find((config) => config.currentContext)?.currentContext,
  };
}

function credentialsFor(cluster: Cluster, user: Login): Connection["credentials"] {
  // As behind `kubectl proxy`. Like kubectl, we send no secret in the clear.
  if (cluster.server.startsWith("http:")) return async () => ({});
  const config = new KubeConfig();
  config.loadFromClusterAndUser(cluster, user);
  return async () => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    // The library's own agent keeps no connection alive; only a proxy needs it.
    if (!cluster.proxyUrl) delete options.agent;
    if (!user.tokenFile) return options;
    const token = (await readFile(user.tokenFile, "utf8")).trim();
    return { ...options, headers: { ...options.headers, Authorization: `Bearer ${token}` } };
  };
}

export function connectWithKubeconfig(paths: string, contextName?: string): Connection {
  const { clusters, contexts, users, currentContext } = load(paths);
  function named<T extends { name: string }>(kind: string, entries: T[], name?: string): T {
    const found = entries.find((entry) => entry.name === name);
    if (found) return found;
    const lack = name ? `no usable ${kind} "${name}"` : "no current context: pass --context";
    const known = entries.map((entry) => entry.name).join(", ") || "none";
    throw new UsageError(`Kubeconfig ${paths} has ${lack}. Its ${kind}s: ${known}.`);
  }
  const context = named("context", contexts, contextName || currentContext);
  const cluster = named("cluster", clusters, context.cluster);
  const user = context.user ? named("user", users, context.user) : { name: "anonymous" };
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw new UsageError(
      `The server of cluster "${cluster.name}" in ${paths} must be a URL: https://HOST:PORT.`,
    );
  }
  const credentials = credentialsFor(cluster, user);
  return {
    server: cluster.server,
    namespace: context.namespace ?? "default",
    credentials: () =>
      credentials().catch((error) => {
        const why = messageOf(error).trim();
        throw new Error(`Cannot get the credentials of user "${user.name}" in ${paths}: ${why}`, {
          cause: error,
        });
      }),
  };
}
