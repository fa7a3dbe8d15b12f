import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const setupFiles = ["test/support/scrub-environment.ts"];
const globalSetup = ["test/support/build.ts"];
const limits = { testTimeout: 60_000, hookTimeout: 120_000 };

// These tests touch no timer, variable or socket, so they can share a process and load each module once.
const PURE =
  "src/{api,cluster,controller,disruption,doctor,inventory,ledger,planner,providers/aws/asg,report,termination}/**/*.test.ts";

export default defineConfig({
  test: {
    // An end-to-end file runs a whole control plane, but spends a third of its time waiting.
    maxWorkers: availableParallelism() + 1,
    // Node.js reads these as a worker starts, before any setup file.
    env: { NODE_OPTIONS: "", NODE_USE_ENV_PROXY: "0", NODE_TLS_REJECT_UNAUTHORIZED: "1", LC_ALL: "C.UTF-8" },
    projects: [
      { test: { name: "pure", include: [PURE], isolate: false, setupFiles, ...limits } },
      {
        test: {
          name: "unit",
          include: ["src/**/*.test.ts", "test/unit/**/*.test.ts"],
          exclude: [PURE],
          setupFiles,
          ...limits,
        },
      },
      {
        test: {
          name: "reconcile",
          include: ["test/reconcile/**/*.test.ts"],
          setupFiles,
          globalSetup,
          testTimeout: 120_000,
          hookTimeout: 240_000,
        },
      },
      {
        test: {
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          setupFiles,
          globalSetup,
          testTimeout: 240_000,
          hookTimeout: 240_000,
        },
      },
    ],
  },
});
