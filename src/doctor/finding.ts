import { messageOf } from "../runtime/errors.ts";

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

type Verdict = (message: string, fix: string) => Finding;

/** Makes the findings of one check about one subject. */
export function about(
  check: Check,
  subject: string,
): { ok(message: string): Finding; skipped(error: unknown): Finding; warning: Verdict; error: Verdict } {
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
