// What the agent costs while it waits.
import { SECOND, sleep } from "../src/runtime/time.ts";
import { Service } from "../src/sandbox/service.ts";
import { startOnEc2, startOnGce } from "./agents.ts";
import type { Figure } from "./figure.ts";
import { peerName } from "./peers.ts";
import { cpuMs, memoryMiB } from "./usage.ts";
import type { Bench } from "./with-sandbox.ts";

const IDLE_SECONDS = 60;

async function costOf(service: Service, requests = () => 0) {
  await sleep(10 * SECOND);
  const before = { cpu: cpuMs(service), requests: requests() };
  const memory: number[] = [];
  while (memory.length < IDLE_SECONDS) {
    await sleep(SECOND);
    memory.push(memoryMiB(service, "RssAnon"));
  }
  const cost = {
    memory: Math.max(...memory),
    cpu: (100 * (cpuMs(service) - before.cpu)) / (IDLE_SECONDS * SECOND),
    requests: (requests() - before.requests) / IDLE_SECONDS,
  };
  await service.kill();
  return cost;
}

async function costOnEc2(bench: Bench, group: string, peer?: string) {
  const [machine] = await bench.addGroup(group);
  const metadata = bench.aws.metadataOf(machine.id);
  return costOf(await startOnEc2(bench, machine, peer), () => metadata.requestCount());
}

async function costOnGce(bench: Bench) {
  const { agent, metadata } = await startOnGce(bench, "idle-vm");
  return costOf(agent).finally(() => metadata.close());
}

async function costOfNode({ workspace }: Bench) {
  const args = ["-e", "require('https'); setInterval(() => {}, 1000)"];
  const launch = () => ({ command: process.execPath, args, env: {} });
  return costOf(await new Service(workspace, { name: "bare-node", launch }).start());
}

export async function idleCost(bench: Bench, peer: string): Promise<Figure[]> {
  const [ours, onGce, bare, theirs] = await Promise.all([
    costOnEc2(bench, "idle"),
    costOnGce(bench),
    costOfNode(bench),
    peer && costOnEc2(bench, "idle-peer", peer),
  ]);
  const figure = (name: string, field: keyof typeof ours, unit: string, target: number): Figure => ({
    name: `Idle agent: ${name}`,
    value: ours[field],
    unit,
    target,
    method: `over ${IDLE_SECONDS} s, with all four EC2 sources on`,
    beside: {
      ...(field !== "requests" && { "Node.js doing nothing": bare[field] }),
      ...(theirs && { [peerName(peer)]: theirs[field] }),
    },
  });
  const memory = figure("private memory (the highest RssAnon)", "memory", "MiB", 20);
  const cpu = figure("CPU", "cpu", "% of a core", 0.5);
  const gce = { method: `over ${IDLE_SECONDS} s, with both sources on`, beside: {} };
  return [
    memory,
    cpu,
    figure("metadata requests", "requests", "a second", 6),
    { ...memory, ...gce, name: "Idle agent on GCE: private memory", value: onGce.memory },
    { ...cpu, ...gce, name: "Idle agent on GCE: CPU", value: onGce.cpu },
  ];
}
