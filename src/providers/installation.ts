// What runs in the cluster, and with which settings. `nodetide doctor` reads it, and shares it with each cloud's checks.

export type Command = "agent" | "controller";

/** How a process is started. */
export interface Invocation {
  words: string[];
  env: NodeJS.ProcessEnv;
}

/** One container of a Deployment or a DaemonSet. */
export interface Program extends Invocation {
  /** As in `Deployment kube-system/nodetide-controller`. */
  title: string;
  namespace: string;
  serviceAccount: string;
  /** Its image, its names and its command line, to tell what it is. */
  identity: string;
  pods: { wanted: number; ready: number };
  /** It is ours, and learns of some cloud's notices itself: an agent from its machine, a controller from a queue. */
  readsNotices?: boolean;
}

export interface Installation {
  agents: Program[];
  controllers: Program[];
  others: Program[];
}

/** A flag's value, from the command line or else the environment. Undefined where it is unset or in a Secret. */
export function settingOf({ words, env }: Invocation, flag: string): string | undefined {
  const at = words.findLastIndex((word) => word.replace(/^--?|=.*/gs, "") === flag && word.startsWith("-"));
  if (at >= 0) {
    const [, inline] = /=(.*)/s.exec(words[at] ?? "") ?? [];
    const next = words[at + 1];
    return inline ?? (next === undefined || next.startsWith("-") ? "true" : next);
  }
  const variable = flag.toUpperCase().replaceAll("-", "_");
  return env[`NODETIDE_${variable}`] || env[variable] || undefined;
}

export function isOn(invocation: Invocation, flag: string, fallback = false): boolean {
  const value = settingOf(invocation, flag);
  return value === undefined ? fallback : /^(1|t|true)$/i.test(value);
}

/** `kinds` are those of the agent's `--enable-KIND-draining` flags, each on by default. */
export const drainsOnAny = (agent: Invocation, kinds: string[]): boolean =>
  kinds.some((kind) => isOn(agent, `enable-${kind}-draining`, true));

export const isFound = ({ agents, controllers }: Installation): boolean =>
  agents.length + controllers.length > 0;

/** Where nodetide runs in a way that cannot be seen, it is taken to do so. */
export const handlesInterruptions = (installation: Installation): boolean =>
  !isFound(installation) ||
  [...installation.agents, ...installation.controllers].some(({ readsNotices }) => readsNotices);
