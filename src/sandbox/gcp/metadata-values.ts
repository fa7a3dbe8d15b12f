import { createHash } from "node:crypto";
import { PROJECT, PROJECT_NUMBER, ZONES } from "./catalog.ts";
import type { Scheduling } from "./schema.ts";

export interface UpcomingMaintenance {
  maintenanceStatus: "PENDING" | "ONGOING";
  type: "SCHEDULED" | "UNSCHEDULED";
  canReschedule: "true" | "false";
  windowStartTime: string;
  windowEndTime: string;
  latestWindowStartTime: string;
}

export interface MetadataValues {
  id: string;
  name: string;
  zone: string;
  machineType: string;
  scheduling: Scheduling;
  attributes: Record<string, string>;
  preempted: boolean;
  maintenanceEvent: "NONE" | "MIGRATE_ON_HOST_MAINTENANCE" | "TERMINATE_ON_HOST_MAINTENANCE";
  upcomingMaintenance?: UpcomingMaintenance;
  /** The access token of the default service account. */
  token: string;
}

export const SAMPLE_VALUES: MetadataValues = {
  id: "9007199254740993123",
  name: "sample",
  zone: ZONES[0] ?? "",
  machineType: "e2-standard-2",
  scheduling: {},
  attributes: {},
  preempted: false,
  maintenanceEvent: "NONE",
  token: "sample",
};

export const SERVICE_ACCOUNT = `${PROJECT_NUMBER}-compute@developer.gserviceaccount.com`;
const TOKEN_PATH = "instance/service-accounts/default/token";

type Leaf = string | bigint | object;
const flag = (value: unknown): string => (value ? "TRUE" : "FALSE");

function leavesOf(values: MetadataValues): Map<string, Leaf> {
  const { scheduling } = values;
  return new Map<string, Leaf>([
    ["instance/id", BigInt(values.id)],
    ["instance/name", values.name],
    ["instance/hostname", `${values.name}.${values.zone}.c.${PROJECT}.internal`],
    ["instance/zone", `projects/${PROJECT_NUMBER}/zones/${values.zone}`],
    ["instance/machine-type", `projects/${PROJECT_NUMBER}/machineTypes/${values.machineType}`],
    ["instance/preempted", flag(values.preempted)],
    ["instance/maintenance-event", values.maintenanceEvent],
    [
      "instance/upcoming-maintenance",
      values.upcomingMaintenance ?? { error: "no notifications have been received yet, try again later" },
    ],
    ["instance/scheduling/preemptible", flag(scheduling.preemptible)],
    ["instance/scheduling/automatic-restart", flag(scheduling.automaticRestart ?? !scheduling.preemptible)],
    ["instance/scheduling/on-host-maintenance", scheduling.onHostMaintenance ?? "MIGRATE"],
    ["instance/service-accounts/default/email", SERVICE_ACCOUNT],
    [TOKEN_PATH, { access_token: values.token, expires_in: 3599, token_type: "Bearer" }],
    ["project/project-id", PROJECT],
    ["project/numeric-project-id", BigInt(PROJECT_NUMBER)],
    ["universe/universe-domain", "googleapis.com"],
    ...Object.entries(values.attributes).map(
      ([key, value]) => [`instance/attributes/${key}`, value] as const,
    ),
  ]);
}

/** The names in a directory, those of directories ending in a slash. */
function entriesOf(leaves: Map<string, Leaf>, directory: string): string[] {
  const below = [...leaves.keys(), "instance/attributes/"].filter((path) => path.startsWith(directory));
  const names = below.flatMap((path) => path.slice(directory.length).match(/^[^/]+\/?/) ?? []);
  return [...new Set(names)].sort();
}

// Written by hand because ids are bare 64-bit numbers, which JSON.stringify refuses.
function toJson(leaves: Map<string, Leaf>, path: string): string {
  const leaf = leaves.get(path);
  if (leaf !== undefined) return typeof leaf === "bigint" ? String(leaf) : JSON.stringify(leaf);
  const members = entriesOf(leaves, path)
    .filter((name) => path + name !== TOKEN_PATH)
    .map((name) => {
      const camelCase = name.replace("/", "").replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
      return `${JSON.stringify(path.endsWith("attributes/") ? name : camelCase)}:${toJson(leaves, path + name)}`;
    });
  return `{${members.join(",")}}`;
}

export interface Rendered {
  body: string;
  type: string;
  etag: string;
}

function rendered(body: string, json: boolean): Rendered {
  const etag = createHash("sha256").update(body).digest("hex").slice(0, 16);
  return { body, etag, type: json ? "application/json" : "application/text" };
}

/** The answer for `path`, which is below `/computeMetadata/v1/`; nothing if there is no such key. */
export function render(values: MetadataValues, path: string, query: URLSearchParams): Rendered | undefined {
  const leaves = leavesOf(values);
  const leaf = leaves.get(path);
  const json = query.get("alt") === "json";
  if (leaf !== undefined) {
    return json || typeof leaf === "object"
      ? rendered(toJson(leaves, path), true)
      : rendered(String(leaf), false);
  }
  const entries = /(^|\/)$/.test(path) ? entriesOf(leaves, path) : [];
  if (entries.length === 0 && path !== "instance/attributes/") return undefined;
  if (query.get("recursive")?.toLowerCase() === "true") return rendered(toJson(leaves, path), true);
  return rendered(json ? JSON.stringify(entries) : entries.map((name) => `${name}\n`).join(""), json);
}
