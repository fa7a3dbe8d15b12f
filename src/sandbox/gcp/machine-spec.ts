import type { MachineSpec } from "../machine.ts";
import { PROJECT, REGION } from "./catalog.ts";
import type { Vm } from "./project.ts";
import { countGpus } from "./scheduling.ts";

export function attributesOf({ instance }: Vm): Record<string, string> {
  return Object.fromEntries(instance.metadata.items?.map(({ key, value }) => [key, value]) ?? []);
}

/** The literal values of a flag. The script is never run, so what a shell would expand is left out. */
function flagValues(script: string, flag: string): string[] {
  return [...script.matchAll(new RegExp(`--${flag}(?:=|[ \\t]+)["']?([^\\s"'\\\\;]+)`, "g"))]
    .flatMap(([, list = ""]) => list.split(","))
    .filter((value) => value && !/[$`]/.test(value));
}

function parseLabel(text: string): [string, string] {
  const [key = "", value = ""] = text.split("=");
  return [key, value];
}

function parseTaint(text: string): MachineSpec["taints"][number] {
  const [pair = "", effect = ""] = text.split(":");
  const [key, value] = parseLabel(pair);
  return { key, ...(value && { value }), effect };
}

export function machineSpecOf(vm: Vm, metadataUrl: string): MachineSpec {
  const { instance, type, zone } = vm;
  const attributes = attributesOf(vm);
  const script = attributes["startup-script"] ?? "";
  return {
    cloud: "gcp",
    id: instance.id,
    nodeName: instance.name,
    providerId: `gce://${PROJECT}/${zone}/${instance.name}`,
    region: REGION,
    zone,
    instanceType: type.name,
    architecture: type.architecture === "ARM64" ? "arm64" : "amd64",
    cpus: type.guestCpus,
    memoryMiB: type.memoryMb,
    diskGiB: Number(instance.disks[0]?.diskSizeGb),
    gpus: countGpus(instance, type),
    labels: Object.fromEntries(flagValues(script, "node-labels").map(parseLabel)),
    taints: flagValues(script, "register-with-taints").map(parseTaint),
    metadataUrl,
    userData: script,
    joinToken:
      attributes["nodetide-join-token"] ??
      flagValues(`${script}\n${attributes["user-data"] ?? ""}`, "token")[0],
    neverJoins: script.includes("sandbox-never-joins"),
    podsNeverReady: script.includes("sandbox-pods-never-ready"),
    mayStartKubelet: () => true,
  };
}
