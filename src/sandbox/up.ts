import { shutdownSignal } from "../runtime/shutdown.ts";
import { whenAborted } from "../runtime/signals.ts";
import { SECOND } from "../runtime/time.ts";
import { type CloudBehaviour, checkCloudBehaviour, setCloudBehaviour } from "./cloud-behaviour.ts";
import { type Env, shellEnvironment, shellExports } from "./environment.ts";
import { CONTROL_URL_FILE } from "./remote.ts";
import { completingDrainHook, createSamples } from "./samples.ts";
import { type AgentLaunch, onlyMarking, Sandbox } from "./sandbox.ts";
import { waitFor } from "./wait.ts";

interface UpOptions extends CloudBehaviour {
  program: string;
  empty: boolean;
  noController: boolean;
  noAgents: boolean;
  bootSeconds: number;
  resumeSeconds: number;
  json: boolean;
}

const note = (text: string): unknown => process.stderr.write(`${text}\n`);

async function startController(sandbox: Sandbox): Promise<string> {
  const controller = await sandbox.startController();
  const answers = (): Promise<unknown> =>
    fetch(controller.dashboard, { method: "HEAD", signal: AbortSignal.timeout(SECOND) }).catch(() => false);
  await waitFor("the dashboard", answers, { timeoutMs: 15 * SECOND }).catch(() =>
    note(`The dashboard does not answer yet. The controller's log ends:\n${controller.tail(5)}`),
  );
  return controller.dashboard;
}

function welcome({ cluster: { workspace } }: Sandbox, env: Env, dashboard: string | null): string {
  return [
    "The sandbox is ready. In another terminal:",
    "",
    `  . ${workspace.write("env.sh", shellExports(env))}`,
    "  kubectl get nodes,nodegroups",
    "  nodetide status",
    "  nodetide sandbox interrupt NODE",
    "",
    ...(dashboard ? [`Dashboard: ${dashboard}`] : []),
    "Ctrl-C stops the sandbox and removes all of it.",
  ].join("\n");
}

async function furnish(sandbox: Sandbox, { empty, noController, json }: UpOptions): Promise<void> {
  const { cluster, control } = sandbox;
  note(`Logs: ${cluster.workspace.logFolder}`);
  if (!empty) await createSamples(sandbox);
  const dashboard = noController ? null : await startController(sandbox);
  cluster.workspace.write(CONTROL_URL_FILE, control.url);
  const env = {
    ...sandbox.cloudEnv(),
    ...shellEnvironment(cluster, sandbox.program),
    NODETIDE_SANDBOX_URL: control.url,
  };
  process.stdout.write(`${json ? JSON.stringify({ env, dashboard }) : welcome(sandbox, env, dashboard)}\n`);
}

function agentLaunchOf({ empty, noController }: UpOptions): AgentLaunch {
  return (sandboxed, machine) => {
    const pod = noController ? sandboxed : onlyMarking(sandboxed);
    return empty ? pod : completingDrainHook(pod, machine);
  };
}

/** Runs a sandbox until it is told to stop. */
export async function up(options: UpOptions): Promise<void> {
  checkCloudBehaviour(options);
  note("Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager");
  const agents = !options.noAgents && agentLaunchOf(options);
  const sandbox = await Sandbox.start({ ...options, agents });
  // Not before: Ctrl-C must end a long download at once, and the workspace cleans up after any death.
  const stop = shutdownSignal();
  try {
    setCloudBehaviour(sandbox, options);
    await furnish(sandbox, options);
    await whenAborted(stop);
  } finally {
    await sandbox.close();
  }
}
