// What runs in the cluster, and with which settings, as far as its Deployments and DaemonSets show.

import { type DaemonSet, type Deployment, keyOf } from "../api/objects.ts";
import type { KubeClient } from "../kube/client.ts";
import { DAEMON_SETS, DEPLOYMENTS } from "../kube/resources.ts";

const COMMANDS = ["agent", "controller"] as const;

type Command = (typeof COMMANDS)[number];
type PodSpec = NonNullable<NonNullable<Deployment["spec"]>["template"]["spec"]>;
type Container = PodSpec["containers"][number];

/** One container of a Deployment or a DaemonSet. */
export interface Program {
  /** As in `Deployment kube-system/nodetide-controller`. */
  title: string;
  namespace: string;
  serviceAccount: string;
  /** Its image, its names and its command line, to tell what it is. */
  identity: string;
  words: string[];
  env: NonNullable<Container["env"]>;
  pods: { wanted: number; ready: number };
}

export interface Installation {
  agents: Program[];
  controllers: Program[];
  others: Program[];
}

function programsOf(kind: string, workload: Deployment | DaemonSet, pods: Program["pods"]): Program[] {
  const { name, namespace = "", labels = {} } = workload.metadata;
  const { containers = [], serviceAccountName = "default" } = workload.spec?.template.spec ?? {};
  return containers.map(({ image, command = [], args = [], env = [] }) => ({
    title: `${kind} ${keyOf(workload)}`,
    namespace,
    serviceAccount: serviceAccountName,
    identity: [image, name, labels["app.kubernetes.io/name"], command[0]].join(" "),
    words: [...command, ...args],
    env,
    pods,
  }));
}

export async function readInstallation(kube: KubeClient): Promise<Installation> {
  const [deployments, daemonSets] = await Promise.all([kube.list(DEPLOYMENTS), kube.list(DAEMON_SETS)]);
  const programs = [
    ...deployments.flatMap((one) =>
      programsOf("Deployment", one, {
        wanted: one.spec?.replicas ?? 1,
        ready: one.status?.readyReplicas ?? 0,
      }),
    ),
    ...daemonSets.flatMap((one) =>
      programsOf("DaemonSet", one, {
        wanted: one.status?.desiredNumberScheduled ?? 0,
        ready: one.status?.numberReady ?? 0,
      }),
    ),
  ];
  const running = (command: Command | undefined): Program[] =>
    programs.filter((one) => commandOf(one) === command);
  return { agents: running("agent"), controllers: running("controller"), others: running(undefined) };
}

function commandOf(program: Program): Command | undefined {
  const { identity, words, env } = program;
  if (!identity.includes("nodetide")) return undefined;
  const named = COMMANDS.find((command) => words.includes(command));
  // Under the termination handler's chart it has no command, and its variables decide.
  if (named || !env.some(({ name }) => name === "ENABLE_SQS_TERMINATION_DRAINING")) return named;
  return isOn(program, "enable-sqs-termination-draining") ? "controller" : "agent";
}

/** A flag's value, from the command line or else the environment. Undefined where it is unset or in a Secret. */
export function settingOf({ words, env }: Program, flag: string): string | undefined {
  const at = words.findLastIndex((word) => word.replace(/^--?|=.*/gs, "") === flag && word.startsWith("-"));
  if (at >= 0) {
    const [, inline] = /=(.*)/s.exec(words[at] ?? "") ?? [];
    const next = words[at + 1];
    return inline ?? (next === undefined || next.startsWith("-") ? "true" : next);
  }
  const bare = flag.toUpperCase().replaceAll("-", "_");
  const variable = (wanted: string): string | undefined => env.findLast(({ name }) => name === wanted)?.value;
  return variable(`NODETIDE_${bare}`) || variable(bare) || undefined;
}

export function isOn(program: Program, flag: string, fallback = false): boolean {
  const value = settingOf(program, flag);
  return value === undefined ? fallback : /^(1|t|true)$/i.test(value);
}

const NOTICES = ["spot-interruption", "scheduled-event", "asg-lifecycle"];

export const watchesMetadata = (agent: Program): boolean =>
  NOTICES.some((kind) => isOn(agent, `enable-${kind}-draining`, true));

export const readsQueue = (controller: Program): boolean => settingOf(controller, "queue-url") !== undefined;

export const isFound = ({ agents, controllers }: Installation): boolean =>
  agents.length + controllers.length > 0;

/** Where nodetide runs in a way that cannot be seen, it is taken to do so. */
export const handlesInterruptions = (installation: Installation): boolean =>
  !isFound(installation) ||
  installation.agents.some(watchesMetadata) ||
  installation.controllers.some(readsQueue);
