import { existsSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { delimiter, dirname, resolve, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Cluster, Context, User } from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { MIB, readLimited, readNamed } from "../runtime/files.ts";
import type { Connection } from "./transport.ts";

const MAX_BYTES = 8 * MIB;

type Login = User & { tokenFile?: string };

interface RawUser {
  tokenFile?: string;
  "token-file"?: string;
  "auth-provider"?: { config?: { tokenFile?: string } };
}

/** What one context of a kubeconfig stands for. */
interface Choice {
  context: Context;
  cluster: Cluster;
  user: Login;
}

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

/** The library would read a token file itself, with no limit, under either of its own two spellings. */
function gatherTokenFile({ user }: { user?: RawUser }): void {
  if (!user) return;
  const provider = user["auth-provider"]?.config;
  user.tokenFile ??= user["token-file"] ?? provider?.tokenFile;
  delete user["token-file"];
  delete provider?.tokenFile;
}

function read(file: string, allowPipe: boolean): Kubeconfig {
  const text = readLimited(file, { maxBytes: MAX_BYTES, allowPipe }).toString();
  const document = parse(text, { merge: true, logLevel: "error" }) ?? {};
  if (Array.isArray(document.users)) document.users.filter(Boolean).forEach(gatherTokenFile);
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

/** Merges as kubectl does: the first file to define a name wins, and a missing file is skipped. */
function load(paths: string, allowPipe: boolean): Kubeconfig {
  const files = paths.split(delimiter).filter((path) => path && existsSync(path));
  if (files.length === 0) {
    throw new UsageError(`Kubeconfig ${paths} does not exist. Check --kubeconfig or KUBECONFIG.`);
  }
  const configs = files.map((file) => {
    try {
      return read(file, allowPipe);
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

function choose(config: Kubeconfig, paths: string, contextName: string | undefined): Choice {
  function named<T extends { name: string }>(kind: string, entries: T[], name?: string): T {
    const found = entries.find((entry) => entry.name === name);
    if (found) return found;
    const lack = name ? `no usable ${kind} "${name}"` : "no current context: pass --context";
    const known = entries.map((entry) => entry.name).join(", ") || "none";
    throw new UsageError(`Kubeconfig ${paths} has ${lack}. Its ${kind}s: ${known}.`);
  }
  const context = named("context", config.contexts, contextName || config.currentContext);
  const cluster = named("cluster", config.clusters, context.cluster);
  const user = context.user ? named("user", config.users, context.user) : { name: "anonymous" };
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw new UsageError(
      `The server of cluster "${cluster.name}" in ${paths} must be a URL: https://HOST:PORT.`,
    );
  }
  return { context, cluster, user };
}

/** Credentials in the file rotate. It stays with its context, and one server's secrets never go to another. */
function chooseAgain(last: Choice, paths: string): Choice {
  try {
    const next = choose(load(paths, false), paths, last.context.name);
    return next.cluster.server === last.cluster.server ? next : last;
  } catch {
    // It is half written, or was a pipe. What it last held may still be good.
    return last;
  }
}

/** Reads the files that the kubeconfig names, which the library would do with no limit. */
function withFilesRead({ context, cluster, user }: Choice): Choice {
  const data = (file: string | undefined, inline: string | undefined): string | undefined =>
    file ? readNamed(file).toString("base64") : inline;
  const { certFile, keyFile, tokenFile, ...rest } = user;
  return {
    context,
    cluster: { ...cluster, caFile: undefined, caData: data(cluster.caFile, cluster.caData) },
    user: {
      ...rest,
      certData: data(certFile, user.certData),
      keyData: data(keyFile, user.keyData),
      token: tokenFile ? readNamed(tokenFile).toString().trim() : user.token,
    },
  };
}

export function connectWithKubeconfig(paths: string, contextName?: string): Connection {
  let choice = choose(load(paths, true), paths, contextName);
  const place = { server: choice.cluster.server, namespace: choice.context.namespace ?? "default" };
  // As behind `kubectl proxy`. Like kubectl, we send no secret in the clear.
  if (place.server.startsWith("http:")) return { ...place, credentials: async () => ({}) };
  const failure = (error: unknown): string =>
    `Cannot get the credentials of user "${choice.user.name}" in ${paths}: ${messageOf(error).trim()}`;
  try {
    withFilesRead(choice);
  } catch (cause) {
    throw new UsageError(failure(cause), { cause });
  }
  // Kept while nothing changes, because it remembers what a credential plugin answered.
  let loaded: { from: Choice; config: KubeConfig } | undefined;

  async function credentials(): Promise<RequestOptions> {
    if (loaded) choice = chooseAgain(choice, paths);
    const from = withFilesRead(choice);
    if (!loaded || !isDeepStrictEqual(loaded.from, from)) {
      loaded = { from, config: new KubeConfig() };
      loaded.config.loadFromClusterAndUser(from.cluster, structuredClone(from.user));
    }
    const options: RequestOptions = {};
    await loaded.config.applyToHTTPSOptions(options);
    // The library's own agent keeps no connection alive; only a proxy needs it.
    if (!from.cluster.proxyUrl) delete options.agent;
    return options;
  }

  return {
    ...place,
    credentials: () =>
      credentials().catch((cause) => {
        throw new Error(failure(cause), { cause });
      }),
  };
}
