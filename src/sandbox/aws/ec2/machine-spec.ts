// User data is never executed. What it would do to the kubelet is read from its text.

import { gunzipSync } from "node:zlib";
import type { MachineSpec } from "../../machine.ts";
import { REGION } from "../catalog.ts";
import { hostnameOf, type Instance, providerIdOf, type Registration } from "./instance.ts";

const DEFAULT_DISK_GIB = 20;

function userDataOf({ data }: Instance): string {
  const bytes = Buffer.from(data.UserData ?? "", "base64");
  try {
    return gunzipSync(bytes, { maxOutputLength: 2 ** 20 }).toString();
  } catch {
    return bytes.toString();
  }
}

export function gateOf(instance: Instance): "nodetide" | "bottlerocket" | undefined {
  const userData = userDataOf(instance);
  if (userData.includes("nodetide-boot-gate")) return "nodetide";
  return /^[^#\n]*should-wait\s*=\s*true/m.test(userData) ? "bottlerocket" : undefined;
}

function flagItems(userData: string, flag: string): string[] {
  return [...userData.matchAll(new RegExp(`--${flag}=["']?([^\\s"']+)`, "g"))]
    .flatMap(([, items = ""]) => items.split(","))
    .filter(Boolean);
}

/** Reads `key=value:Effect` or `key:Effect`. */
export function parseTaint(text: string): Registration["taints"] {
  const [, key, value, effect] = /^([^=:]+)(?:=([^:]*))?:(\w+)$/.exec(text) ?? [];
  return key && effect ? [{ key, value: value || undefined, effect }] : [];
}

function registrationOf({ registration }: Instance, userData: string): Registration {
  const labels = flagItems(userData, "node-labels").map((pair) => [...pair.split("="), ""]);
  const taints = [
    ...(registration?.taints ?? []),
    ...flagItems(userData, "register-with-taints").flatMap(parseTaint),
  ];
  return {
    labels: { ...registration?.labels, ...Object.fromEntries(labels) },
    taints: [...new Map(taints.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()],
  };
}

export function machineSpecOf(instance: Instance, metadataUrl: string): MachineSpec {
  const { id, zone, type, data } = instance;
  const userData = userDataOf(instance);
  const gate = gateOf(instance);
  return {
    cloud: "aws",
    id,
    nodeName: hostnameOf(instance),
    providerId: providerIdOf(instance),
    region: REGION,
    zone,
    instanceType: type.name,
    architecture: type.architecture === "arm64" ? "arm64" : "amd64",
    cpus: type.cpus,
    memoryMiB: type.memoryMiB,
    diskGiB: data.BlockDeviceMappings?.[0]?.Ebs.VolumeSize ?? DEFAULT_DISK_GIB,
    gpus: type.gpus,
    ...registrationOf(instance, userData),
    metadataUrl,
    userData,
    neverJoins: userData.includes("sandbox-never-joins"),
    mayStartKubelet() {
      if (!gate || instance.gatePassed) return true;
      const open = (instance.targetLifecycleState ?? "InService") === "InService";
      instance.gatePassed = open && gate === "bottlerocket";
      return open;
    },
  };
}
