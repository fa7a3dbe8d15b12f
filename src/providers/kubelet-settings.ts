// What a machine's user data or startup script tells its kubelet. Nothing is run, so only literal values count.

import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";
import { z } from "zod";
import { isLabelKey, isLabelValue } from "../api/node-group-spec.ts";
import type { Taint } from "../api/objects.ts";
import { MAX_PODS } from "../inventory/machine-shape.ts";

export interface KubeletSettings {
  labels: Record<string, string>;
  taints: Taint[];
  maxPods?: number;
  bottlerocket?: boolean;
}

/** The most that EC2 takes uncompressed is 16 KiB. */
const MAX_DOCUMENT_LENGTH = 64 * 1024;

/** Reads `key=value:Effect` or `key:Effect`. */
export function parseTaint(text: string): Taint[] {
  const [, key = "", value = "", effect] =
    /^([^=:]+)(?:=([^:]*))?:(NoSchedule|NoExecute|PreferNoSchedule)$/.exec(text) ?? [];
  return effect && isLabelKey(key) && isLabelValue(value) ? [{ key, value: value || undefined, effect }] : [];
}

function labelsOf(pairs: string[]): Record<string, string> {
  const labels = pairs.flatMap((pair): [string, string][] => {
    const [key = "", value = ""] = pair.split("=");
    return isLabelKey(key) && isLabelValue(value) ? [[key, value]] : [];
  });
  return Object.fromEntries(labels);
}

/** The lines that run on every machine: no comments, and nothing under `if` or `case`. */
function certainLines(script: string): string {
  let depth = 0;
  const lines = script.split("\n").map((line) => line.replace(/(^|\s)#.*/, "").trim());
  return lines
    .filter((line) => {
      if (/^(if|case)\s/.test(line)) depth++;
      const certain = depth === 0 && !/^(\[|test\s)/.test(line);
      if (/(^|;\s?)(fi|esac)\b/.test(line) || line === "}") depth = Math.max(0, depth - 1);
      return certain;
    })
    .join("\n");
}

/** As bootstrap.sh, nodeadm's `flags`, kubeadm and the Windows script pass them on. eksctl uses variables. */
function fromFlags(script: string): KubeletSettings {
  const text = certainLines(script);
  const valuesOf = (flag: string, variable: string): string[] =>
    [...text.matchAll(new RegExp(`(?:--${flag}[= ]|^${variable}=)\\\\?["']?([^\\s"'\\\\]+)`, "gm"))].flatMap(
      ([, values = ""]) => values.split(","),
    );
  const unlimited = /--use-max-pods[= ]["']?false/.test(text) ? MAX_PODS : undefined;
  return {
    labels: labelsOf(valuesOf("node-labels", "NODE_LABELS")),
    taints: valuesOf("register-with-taints", "NODE_TAINTS").flatMap(parseTaint),
    maxPods: Number(valuesOf("max-pods", "MAX_PODS").at(-1)) || unlimited,
  };
}

const nodeConfig = z.object({
  spec: z.object({
    kubelet: z.object({
      config: z.object({
        maxPods: z.number().optional(),
        registerWithTaints: z
          .array(z.object({ key: z.string(), value: z.string().default(""), effect: z.string() }))
          .default([]),
      }),
    }),
  }),
});

const bottlerocket = z.object({
  settings: z.object({
    kubernetes: z
      .object({
        "max-pods": z.number().optional(),
        "node-labels": z.record(z.string(), z.string()).default({}),
        "node-taints": z.record(z.string(), z.union([z.string(), z.array(z.string())])).default({}),
      })
      .optional(),
  }),
});

/** A document that its own system would refuse says nothing. */
function read<T>(text: string, parse: (text: string) => unknown, schema: z.ZodType<T>): T | undefined {
  try {
    return text.length > MAX_DOCUMENT_LENGTH ? undefined : schema.parse(parse(text));
  } catch {
    return undefined;
  }
}

function fromBottlerocket({ settings: { kubernetes } }: z.output<typeof bottlerocket>): KubeletSettings {
  return {
    bottlerocket: true,
    labels: labelsOf(Object.entries(kubernetes?.["node-labels"] ?? {}).map((pair) => pair.join("="))),
    taints: Object.entries(kubernetes?.["node-taints"] ?? {}).flatMap(([key, values]) =>
      [values].flat().flatMap((value) => parseTaint(`${key}=${value}`)),
    ),
    maxPods: kubernetes?.["max-pods"],
  };
}

export function kubeletSettingsIn(userData: string): KubeletSettings {
  const settings = read(userData, parseToml, bottlerocket);
  if (settings) return fromBottlerocket(settings);
  // MIME parts and YAML documents both begin after a line of dashes.
  const configs = userData
    .split(/^--.*$/m)
    .filter((part) => part.includes("NodeConfig"))
    .map((part) => part.replace(/^(content-[\w-]+|mime-version):.*$/gim, ""))
    .flatMap((part) => read(part, (text) => parseYaml(text, { logLevel: "error" }), nodeConfig) ?? [])
    .map(({ spec }) => spec.kubelet.config);
  const flags = fromFlags(userData);
  const taints = configs
    .flatMap(({ registerWithTaints }) => registerWithTaints)
    .flatMap(({ key, value, effect }) => parseTaint(`${key}=${value}:${effect}`));
  return {
    labels: flags.labels,
    taints: [...taints, ...flags.taints],
    maxPods: flags.maxPods ?? configs.findLast(({ maxPods }) => maxPods)?.maxPods,
  };
}
