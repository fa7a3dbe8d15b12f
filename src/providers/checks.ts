// What `nodetide doctor` shares with the checks of each cloud.

import type { NodeGroup } from "../api/node-group.ts";
import type { ClusterCache } from "../cluster/cluster-cache.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Installation } from "./installation.ts";

export type Check =
  | "install"
  | "rbac"
  | "crd"
  | "credentials"
  | "permissions"
  | "groups"
  | "termination-hook"
  | "boot-gate"
  | "cluster-tag"
  | "second-autoscaler"
  | "second-handler";

/** `skipped`: whoever runs the command may not read what the check needs. */
export type Severity = "error" | "warning" | "skipped" | "ok";

export interface Finding {
  check: Check;
  severity: Severity;
  subject: string;
  message: string;
  fix?: string;
}

export interface CheckContext {
  cache: ClusterCache;
  installation: Installation;
  clusterName: string | undefined;
}

/** Only reads. */
export type CloudCheck = (context: CheckContext) => Promise<Finding[]>;

type Problem = (message: string, fix: string) => Finding;

/** Makes the findings of one check about one subject. */
export function about(
  check: Check,
  subject: string,
): { ok(message: string): Finding; skipped(error: unknown): Finding; warning: Problem; error: Problem } {
  return {
    ok: (message) => ({ check, severity: "ok", subject, message }),
    skipped: (error) => ({
      check,
      severity: "skipped",
      subject,
      message: `Not checked: ${messageOf(error)}`,
    }),
    warning: (message, fix) => ({ check, severity: "warning", subject, message, fix }),
    error: (message, fix) => ({ check, severity: "error", subject, message, fix }),
  };
}

/** For a group with `renewal.outdated`, which goes on scaling. */
export const noRevision = (group: string, why: string, fix: string): Finding =>
  about("permissions", `group ${group}`).warning(`No machine counts as outdated, as ${why}.`, fix);

/** What the cloud has refused the controller, and what it refuses this command. Groups scale all the same. */
export function priceFindings(
  cloud: string,
  groups: readonly NodeGroup[],
  own: string[],
  fix: string,
): Finding[] {
  const isCovered = ({ status }: NodeGroup): boolean => status?.prices?.overrides !== undefined;
  // With `--prices` the controller may need no read, and its status says if it does.
  const probed = groups.some(isCovered) ? [] : own;
  const causes = new Set([...groups.flatMap(({ status }) => status?.pricesRefused ?? []), ...probed]);
  return [...causes].map((cause) =>
    about("permissions", cloud).warning(
      `Some prices are unknown, so no cost is shown for those machines, and none is replaced to save money. ${cause}`,
      fix,
    ),
  );
}

type Fixes = Record<"credentials" | "permissions", string>;

/** Makes a cloud's read calls, and turns each kind of failure into one finding. */
export class CloudReads {
  readonly #cloud: string;
  readonly #fixes: Fixes;
  readonly #failures = new Map<string, Finding>();
  #answered = false;

  constructor(cloud: string, fixes: Fixes) {
    this.#fixes = fixes;
    this.#cloud = cloud;
  }

  /** Undefined where it failed. */
  async attempt<T>(subject: string, read: () => Promise<T>): Promise<T | undefined> {
    try {
      const result = await read();
      this.#answered = true;
      return result;
    } catch (error) {
      const finding = this.#findingOf(subject, error);
      this.#failures.set(finding.message, finding);
      return undefined;
    }
  }

  findings(): Finding[] {
    if (this.#failures.size > 0 || !this.#answered) return [...this.#failures.values()];
    const message =
      "This command's credentials may make the read calls. Writes show in the groups' conditions.";
    return [about("permissions", this.#cloud).ok(message)];
  }

  #findingOf(subject: string, error: unknown): Finding {
    const { reason } = Object(error);
    if (reason === "NotFound") {
      return about("groups", subject).error(messageOf(error), "Correct the name, or delete the NodeGroup.");
    }
    const check = reason === "PermissionDenied" ? "permissions" : "credentials";
    return about(check, this.#cloud).error(messageOf(error), this.#fixes[check]);
  }
}
