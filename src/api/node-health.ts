// The Node conditions by which node-problem-detector and EKS's node monitoring agent report a fault.

import type { Node } from "./objects.ts";

const BAD_WHEN_TRUE = new Set([
  "KernelDeadlock",
  "ReadonlyFilesystem",
  "XfsShutdown",
  "CperHardwareErrorFatal",
  "CorruptDockerOverlay2",
  "KubeletUnhealthy",
  "ContainerRuntimeUnhealthy",
  "FrequentKubeletRestart",
  "FrequentContainerdRestart",
  "FrequentDockerRestart",
  "FrequentUnregisterNetDevice",
]);

const BAD_WHEN_FALSE = new Set([
  "AcceleratedHardwareReady",
  "KernelReady",
  "NetworkingReady",
  "StorageReady",
  "ContainerRuntimeReady",
]);

/** The one that has held longest. Pressure on disk or memory comes from the pods, and would follow them. */
export function healthProblemOf({ status }: Node): { text: string; since: number } | undefined {
  const [first] = (status?.conditions ?? [])
    .filter(
      ({ type, status }) =>
        (status === "True" && BAD_WHEN_TRUE.has(type)) || (status === "False" && BAD_WHEN_FALSE.has(type)),
    )
    .map(({ type, status, lastTransitionTime = "" }) => ({
      text: `${type}=${status}`,
      since: Date.parse(lastTransitionTime),
    }))
    .sort((a, b) => a.since - b.since);
  return first;
}
