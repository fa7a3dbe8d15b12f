import { onTestFinished, vi } from "vitest";
import type { Clock } from "../../src/runtime/time.ts";
import type { GroupOptions } from "../../src/sandbox/auto-scaling-groups.ts";
import { type AwsSettings, startAws } from "../../src/sandbox/aws/cloud.ts";
import type { MachineHost, MachineSpec, PowerOff } from "../../src/sandbox/machine.ts";
import { awsClients } from "./aws.ts";
import { untilPasses } from "./wait.ts";

const QUICK = {
  provisionSeconds: 0.01,
  shutdownSeconds: 0.01,
  reactionSeconds: 0.01,
  scaleInSeconds: 0.02,
  transitionSeconds: 0.01,
  warmUpSeconds: 0.02,
  launchRetrySeconds: 0.05,
  nodeGroupSeconds: 0.1,
};

export const soon = <T>(check: () => T | Promise<T>) =>
  untilPasses(check, { intervalMs: 10, timeoutMs: 20_000 });

/** For the rest of the test. Call AWS in process from then on. */
export function useFakeClock() {
  vi.useFakeTimers({ toFake: ["setTimeout", "setInterval", "Date"] });
  onTestFinished(() => void vi.useRealTimers());
}

/** A simulated AWS with no cluster, for one test. Its host only takes notes. Its shortcuts act on the group `workers`. */
export async function startBareAws(settings: Partial<AwsSettings> = {}, clock?: Clock) {
  const booted = new Map<string, MachineSpec>();
  const boots: string[] = [];
  const powerOffs: (PowerOff & { id: string })[] = [];
  const host: MachineHost = {
    powerOn(machine: MachineSpec) {
      booted.set(machine.id, machine);
      boots.push(machine.id);
    },
    powerOff: (id: string, how: PowerOff) => void powerOffs.push({ id, ...how }),
  };
  const aws = await startAws({
    host,
    bootSeconds: 0.02,
    resumeSeconds: 0.02,
    seed: 1,
    clock,
    settings: { ...QUICK, ...settings },
  });
  onTestFinished(() => aws.close());
  const clients = awsClients(aws.env);

  /** Waits until exactly `count` members are in this lifecycle state. */
  const membersIn = (state: string, count: number, group = "workers") =>
    soon(() => {
      const members = aws.instances(group).filter(({ lifecycleState }) => lifecycleState === state);
      return members.length === count && members;
    });

  return {
    ...clients,
    aws,
    host,
    booted,
    boots,
    powerOffs,
    membersIn,
    as: (caller: string) => awsClients({ ...aws.env, AWS_ACCESS_KEY_ID: caller }),
    powerOffOf: (id: string) => soon(() => powerOffs.findLast((one) => one.id === id) ?? false),
    /** Creates the group, and waits until its machines are in service and booted. */
    async workers(options: GroupOptions = {}) {
      await clients.createGroup("workers", options);
      const members = await membersIn("InService", options.size ?? 1);
      await soon(() => members.every(({ id }) => booted.has(id)));
      return members;
    },
  };
}
