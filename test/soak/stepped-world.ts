// nodetide in this process, on a clock that moves only once everything has caught up with it.

import { keyOf, versionOf } from "../../src/api/objects.ts";
import { isFinished, isReadyPod } from "../../src/api/pods.ts";
import { isReleased } from "../../src/api/released-pod.ts";
import { childController } from "../../src/runtime/signals.ts";
import { MINUTE, SECOND, sleep } from "../../src/runtime/time.ts";
import { CONTROLLER, isReady } from "../support/sandbox.ts";
import { changedGroups, changedInCloud } from "./due-groups.ts";
import { runAgentOn, startController } from "./in-process.ts";
import { kubernetesTimers } from "./kubernetes-timers.ts";
import { runningMs } from "./running-clock.ts";
import { type Stage, setStage, stamped, type World } from "./stage.ts";
import { SteppedClock } from "./stepped-clock.ts";
import { setWallClock } from "./wall-clock.mjs";

const PACE = {
  tickMs: 20 * SECOND,
  // Longer than a drain's time-out and the first back-off of a removal together.
  quietMs: 12 * MINUTE,
  patienceMs: 80 * MINUTE,
  unseenMs: 60 * SECOND,
  staleMs: 5 * MINUTE,
  listLagSeconds: 25,
  scaleDownAfter: "15s",
  soak: "30s",
  stopSeconds: 0,
};
/** How often a group at rest is read. */
const RESYNC_MS = 4 * MINUTE;
const LONGEST_TICK_MS = 2 * MINUTE;
/** Catching up only makes a history lifelike. No verdict rests on it, so it ends after so long without a change. */
const CATCH_UP_MS = 4 * SECOND;

const AWS_DELAYS = {
  shutdownSeconds: 10,
  scaleInSeconds: 5,
  launchRetrySeconds: 20,
  eksPollSeconds: 10,
  lingerSeconds: 300,
};
const GCP_DELAYS = { shutdownSeconds: 10, preemptionSeconds: 30, longNoticeSeconds: 120, repairSeconds: 600 };

/** Says what the kubelets or the control plane, which follow real time, have yet to act on. */
function backlogOf({ sandbox: { host }, nodes, pods, deployments, budgets, podsOf }: Stage) {
  const joined = new WeakSet();
  function isJoining({ kubelet, spec, state }) {
    if (state !== "running" || spec.neverJoins || joined.has(kubelet)) return false;
    if (!kubelet) return spec.mayStartKubelet();
    const node = nodes.get(spec.nodeName);
    const isHeld = node?.spec.taints?.some(({ key }) => /\/(not-ready|unreachable)$/.test(key));
    if (node && isReady(node) && !isHeld) joined.add(kubelet);
    return !joined.has(kubelet);
  }
  const isStaying = (pod) => !pod.metadata.deletionTimestamp && !isFinished(pod) && !isReleased(pod);
  const isScaling = ({ metadata, spec }) => podsOf(metadata.name).filter(isStaying).length !== spec.replicas;
  const isCounting = ({ metadata, status }) =>
    status?.currentHealthy !== podsOf(metadata.name).filter(isReadyPod).length &&
    !podsOf(metadata.name).some(isReleased);

  return () => {
    const served = new Set(
      host.machines().flatMap((one) => (one.state === "running" && one.kubelet ? one.spec.nodeName : [])),
    );
    const isMoving = ({ metadata, spec, status }) =>
      spec.nodeName
        ? served.has(spec.nodeName) && (metadata.deletionTimestamp || status.phase === "Pending")
        : !status.conditions;
    const objects = [
      ...pods.list().filter(isMoving),
      ...deployments.list().filter(isScaling),
      ...budgets.list().filter(isCounting),
    ];
    return [
      ...objects.map(({ metadata }) => `${metadata.name} at version ${metadata.resourceVersion}`),
      ...host.machines().flatMap((machine) => (isJoining(machine) ? machine.spec.nodeName : [])),
    ];
  };
}

const isBehind = (cached, watched) =>
  watched.list().some((one) => !cached.get(keyOf(one)) || versionOf(cached.get(keyOf(one))) < versionOf(one));

export async function startSteppedWorld(seed: number): Promise<World> {
  const clock = new SteppedClock();
  const stage = await setStage({
    ...{ seed, clock, bootSeconds: 12, resumeSeconds: 6, nodeGraceSeconds: 36_000 },
    apiServerArgs: ["--enable-priority-and-fairness=false"],
    controllerManagerArgs: ["--node-monitor-period=5s"],
  });
  const { sandbox } = stage;
  const { host, aws, gcp } = sandbox;
  Object.assign(process.env, sandbox.cloudEnv(CONTROLLER));
  Object.assign(aws.settings, AWS_DELAYS);
  Object.assign(gcp.settings, GCP_DELAYS);
  host.deleteNodeAfterSeconds = undefined;
  // So the kubelets' timestamps follow the steps too.
  const restoreWallClock = setWallClock(() => clock.now());

  const lines: string[] = [];
  const agents = new Map<string, AbortController | undefined>();
  const backlog = backlogOf(stage);
  const runTimers = kubernetesTimers(stage);
  const due = changedGroups(stage);
  const cloudChanges = changedInCloud(stage);
  let controller = await startController(stage, { clock, lines, due });
  let changes = 0;
  for (const informer of [stage.nodes, stage.pods, stage.groups]) informer.onChange(() => changes++);
  stage.onWrite(() => void changes++);

  function isControllerBehind() {
    const { cache, signal } = controller;
    const pairs = [
      [cache.nodes, stage.nodes],
      [cache.groups, stage.groups],
      [cache.workloads.pods, stage.pods],
    ];
    return !signal.aborted && pairs.some(([cached, watched]) => isBehind(cached, watched));
  }

  const givenUp = new Set<string>();
  async function catchUp() {
    for (let seen = -1, since = 0; ; await sleep(25)) {
      const awaited = backlog().filter((one) => !givenUp.has(one));
      if (seen !== changes) [seen, since] = [changes, runningMs()];
      else if (awaited.length === 0 && !isControllerBehind()) return;
      if (runningMs() - since < CATCH_UP_MS) continue;
      for (const one of awaited) givenUp.add(one);
      return void stage.notes.push(stamped(`Not waiting for ${awaited.join(", ") || "the controller"}`));
    }
  }

  function superviseAgents() {
    for (const [id, life] of agents) {
      const { state, spec } = host.find(id) ?? {};
      if (state !== "running") {
        life?.abort();
        if (spec) agents.set(id, undefined);
        else agents.delete(id);
      } else if (!life) {
        agents.set(id, childController(sandbox.signal));
        void runAgentOn(stage, spec, { clock, lines, stop: agents.get(id).signal });
      }
    }
  }

  let lengthMs = PACE.tickMs;
  let resyncAt = 0;
  return {
    ...stage,
    pace: PACE,
    now: () => clock.now(),

    async tick(hurry) {
      const before = changes;
      superviseAgents();
      await catchUp();
      if (controller.signal.aborted) controller = await startController(stage, { clock, lines, due });
      for (const name of cloudChanges()) due.add(name);
      const isResync = clock.now() >= resyncAt;
      if (isResync) resyncAt = clock.now() + RESYNC_MS;
      await Promise.all([controller.step(isResync), runTimers()]);
      await catchUp();
      lengthMs = hurry && changes === before ? Math.min(2 * lengthMs, LONGEST_TICK_MS) : PACE.tickMs;
      await clock.advance(lengthMs);
    },

    async crash() {
      const wasRunning = !controller.signal.aborted;
      controller.stop();
      return wasRunning;
    },
    startAgent: (id) => void agents.set(id, undefined),
    logLines: () => lines,
    async close() {
      controller.stop();
      restoreWallClock();
      await sandbox.close();
    },
  };
}
