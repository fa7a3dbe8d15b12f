// Between the server and its own page. Unlike the report, this is no promise to other programs.

import type { Report } from "../report/model.ts";

export interface View {
  cluster: string;
  dryRun: boolean;
  sandbox: boolean;
  report: Report;
}

/** For each word of `q`, the Nodes that run a pod with it in its name. The view names no running pod. */
export interface PodSearch {
  q: string;
  nodes: string[][];
}

/** Each costs a pass over every pod's name. Further words match only what the view has. */
export const MAX_POD_WORDS = 8;

export const wordsOf = (query: string): string[] => query.toLowerCase().split(/\s+/).filter(Boolean);

/** The server's time in epoch milliseconds, so that a countdown does not depend on the browser's clock. */
export const CLOCK_HEADER = "x-nodetide-time";

export const SANDBOX_ACTIONS = ["interrupt", "load/add", "load/remove"] as const;
export type SandboxAction = (typeof SANDBOX_ACTIONS)[number];
