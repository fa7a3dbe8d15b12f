// Between the server and its own page. Unlike the report, this is no promise to other programs.

import type { Report } from "../report/model.ts";

export interface View {
  cluster: string;
  dryRun: boolean;
  sandbox: boolean;
  report: Report;
}

/** The server's time in epoch milliseconds, so that a countdown does not depend on the browser's clock. */
export const CLOCK_HEADER = "x-nodetide-time";

export const SANDBOX_ACTIONS = ["interrupt", "load/add", "load/remove"] as const;
export type SandboxAction = (typeof SANDBOX_ACTIONS)[number];
