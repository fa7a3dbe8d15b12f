// Each fault lasts a few seconds, and resolves once it is over.

import { childController, whenAborted } from "../../src/runtime/signals.ts";
import { SECOND, sleep } from "../../src/runtime/time.ts";
import { CONTROLLER } from "../support/sandbox.ts";
import { isWrite, LAG_SECONDS, LEASE_SECONDS, type World } from "./world.ts";

const LASTS_MS = 4 * SECOND;

/** Resolves to whether the fault found something to hit. */
type Fault = (world: World, choice: number) => Promise<boolean>;

const failCalls =
  (kind: string, probability: number): Fault =>
  async ({ sandbox: { aws, gcp } }) => {
    const fault = { kind, probability, caller: CONTROLLER };
    // AWS has no partial listing but the short page.
    const clouds = kind === "partialListing" ? [gcp] : [aws, gcp];
    for (const { settings } of clouds) settings.faults.push(fault);
    if (kind === "partialListing") aws.settings.pageSize = 2;
    await sleep(LASTS_MS);
    for (const { settings } of clouds) settings.faults = settings.faults.filter((one) => one !== fault);
    aws.settings.pageSize = 1000;
    return true;
  };

/** Strikes the leader at the first moment that `arm` reports, unless none comes. */
async function strike(
  world: World,
  arm: (hit: () => Promise<void>, until: AbortSignal) => void,
  pause = false,
) {
  const armed = childController(AbortSignal.timeout(2 * LASTS_MS));
  let struck: ReturnType<World["leader"]>;
  arm(async () => {
    if (armed.signal.aborted) return;
    struck = world.leader();
    if (!struck) return;
    armed.abort();
    struck.signal(pause ? "SIGSTOP" : "SIGKILL");
    if (!pause) await struck.exited;
  }, armed.signal);
  await whenAborted(armed.signal);
  if (struck && pause) {
    await sleep((LEASE_SECONDS + 3) * SECOND);
    struck.signal("SIGCONT");
  }
  return struck !== undefined;
}

let restarting: Promise<void> | undefined;

export const FAULTS: Record<string, Fault> = {
  rateLimit: failCalls("rateLimit", 0.7),
  serverError: failCalls("serverError", 0.4),
  lostReply: failCalls("lostReply", 0.5),
  expiredCredentials: failCalls("expiredCredentials", 1),
  partialListing: failCalls("partialListing", 0.7),

  killAtCloudWrite: (world, choice) =>
    strike(world, (hit, until) => {
      const wanted = choice < 0.5 ? "before" : "after";
      world.onCall((call, moment) => (isWrite(call) && moment === wanted ? hit() : undefined), until);
    }),

  killAtClusterWrite: (world, choice) =>
    strike(world, (hit, until) => (choice < 0.6 ? world.groups : world.nodes).onChange(hit, until)),

  // Between recording a call and sending it, where waking up does the most harm.
  pauseLeader: (world) =>
    strike(
      world,
      (hit, until) =>
        world.groups.onChange((group) => group?.status?.ledger?.removals.length && hit(), until),
      true,
    ),

  // Its watch cache starts afresh, so every watch expires too.
  async restartApiServer({ sandbox }) {
    restarting ??= sandbox.controlPlane.restartApiServer().finally(() => {
      restarting = undefined;
    });
    await restarting;
    return true;
  },

  async staleListing({ sandbox: { aws, gcp } }) {
    for (const { settings } of [aws, gcp]) settings.listLagSeconds = LAG_SECONDS;
    await sleep(2 * LASTS_MS);
    for (const { settings } of [aws, gcp]) settings.listLagSeconds = 0;
    return true;
  },

  async stockOut({ sandbox: { aws, gcp } }) {
    for (const { settings } of [aws, gcp]) settings.stockOuts = [{}];
    await sleep(LASTS_MS);
    for (const { settings } of [aws, gcp]) settings.stockOuts = [];
    return true;
  },
};
