import { type DaemonSet, type Deployment, keyOf } from "../api/objects.ts";
import type { KubeClient } from "../kube/client.ts";
import { DAEMON_SETS, DEPLOYMENTS } from "../kube/resources.ts";
import { CLOUDS } from "../providers/index.ts";
import type { Command, Installation, Program } from "../providers/installation.ts";

const COMMANDS: Command[] = ["agent", "controller"];
const clouds = Object.values(CLOUDS);

function commandOf({ identity, words, env }: Program): string | undefined {
  if (!identity.includes("nodetide")) return undefined;
  // Under the chart of a program that it stands in for it has no command, and its settings decide.
  const flags = words.filter((word) => word.startsWith("-"));
  return (
    COMMANDS.find((command) => words.includes(command)) ??
    clouds.map((cloud) => cloud.impliedCommand?.(flags, env)).find(Boolean)
  );
}

export function installationOf(programs: Program[]): Installation {
  const running = (command: Command): Program[] =>
    programs
      .filter((one) => commandOf(one) === command)
      .map((one) => ({ ...one, readsNotices: clouds.some((cloud) => cloud.readsNotices(command, one)) }));
  return {
    agents: running("agent"),
    controllers: running("controller"),
    others: programs.filter((one) => !commandOf(one)),
  };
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
    env: Object.fromEntries(env.map((variable) => [variable.name, variable.value])),
    pods,
  }));
}

/** As far as the Deployments and DaemonSets show it. */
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
  return installationOf(programs);
}
