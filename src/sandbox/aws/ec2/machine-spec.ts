// User data is never executed. What it would do to the kubelet is read from its text.

import { gunzipSync } from "node:zlib";
import { parse } from "smol-toml";
import type { MachineSpec } from "../../machine.ts";
import { REGION, zoneIdOf } from "../catalog.ts";
import { BOTTLEROCKET_DATA_DEVICE, imageOf, volumeOf } from "./images.ts";
import { hostnameOf, type Instance, providerIdOf, type Registration } from "./instance.ts";

const DEFAULT_DISK_GIB = 20;
const KUBELET_MAX_PODS = 110;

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

/** The keys of one of Bottlerocket's tables, each with every string of its value. */
function tomlEntries(userData: string, table: string): [key: string, value: string][] {
  try {
    const { settings } = parse(userData) as { settings?: { kubernetes?: Record<string, object> } };
    return Object.entries(settings?.kubernetes?.[table] ?? {}).flatMap(([key, values]) =>
      [values].flat().map((value): [string, string] => [key, String(value)]),
    );
  } catch {
    return [];
  }
}

function registrationOf({ registration }: Instance, userData: string): Registration {
  const labels = [
    ...flagItems(userData, "node-labels").map((pair) => [...pair.split("="), ""]),
    ...tomlEntries(userData, "node-labels"),
  ];
  const taints = [
    ...(registration?.taints ?? []),
    ...flagItems(userData, "register-with-taints").flatMap(parseTaint),
    ...tomlEntries(userData, "node-taints").flatMap((pair) => parseTaint(pair.join("="))),
    ...[...userData.matchAll(/sandbox-startup-taint=([\w./-]+)/g)].flatMap(([, key]) =>
      parseTaint(`${key}:NoSchedule`),
    ),
  ];
  return {
    labels: { ...registration?.labels, ...Object.fromEntries(labels) },
    taints: [...new Map(taints.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()],
  };
}

/** As EKS's images have it: a pod for each spare address, and two that use the host's network. */
function maxPodsOf({ type, registration }: Instance, userData: string): number {
  const [, stated] = /(?:--max-pods[= ]|\bmaxPods"?:|^\s*max-pods\s*=)\s*(\d+)/m.exec(userData) ?? [];
  if (stated) return Number(stated);
  if (/--use-max-pods[= ]["']?false/.test(userData)) return KUBELET_MAX_PODS;
  const byAddresses = type.interfaces * (type.addressesPerInterface - 1) + 2;
  return registration?.managed ? Math.min(byAddresses, type.cpus > 30 ? 250 : KUBELET_MAX_PODS) : byAddresses;
}

/** Bottlerocket, known by its image or its TOML settings, keeps pods on a volume of their own. */
function diskGiBOf({ data }: Instance, userData: string): number {
  const isBottlerocket =
    imageOf(data.ImageId).family === "bottlerocket" || /^\s*\[settings\b/m.test(userData);
  return volumeOf(data, isBottlerocket ? BOTTLEROCKET_DATA_DEVICE : undefined)?.gib ?? DEFAULT_DISK_GIB;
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
    zoneId: zoneIdOf(zone),
    instanceType: type.name,
    architecture: type.architecture === "arm64" ? "arm64" : "amd64",
    cpus: type.cpus,
    memoryMiB: type.memoryMiB,
    diskGiB: diskGiBOf(instance, userData),
    gpus: type.gpus,
    maxPods: maxPodsOf(instance, userData),
    windows:
      imageOf(data.ImageId).family === "windows" ? { addresses: type.addressesPerInterface - 1 } : undefined,
    ...registrationOf(instance, userData),
    metadataUrl,
    userData,
    neverJoins: userData.includes("sandbox-never-joins"),
    podsNeverReady: userData.includes("sandbox-pods-never-ready"),
    omitsProviderId: userData.includes("sandbox-no-provider-id"),
    mayStartKubelet() {
      if (!gate || instance.gatePassed) return true;
      const open = (instance.targetLifecycleState ?? "InService") === "InService";
      instance.gatePassed = open && gate === "bottlerocket";
      return open;
    },
  };
}
