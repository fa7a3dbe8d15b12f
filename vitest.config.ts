import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const setupFiles = ["test/support/scrub-environment.ts"];
const globalSetup = ["test/support/build.ts"];

export default defineConfig({
  test: {
    // An end-to-end file runs a whole control plane, but spends a third of its time waiting.
    maxWorkers: availableParallelism() + 1,
    // Node.js reads these as a worker starts, before any setup file.
    env: { NODE_OPTIONS: "", NODE_USE_ENV_PROXY: "0", NODE_TLS_REJECT_UNAUTHORIZED: "1", LC_ALL: "C.UTF-8" },
    projects: [
      {
        test: {
          name: "unit",
          include: ["src/**/*.test.ts", "test/unit/**/*.test.ts"],
          setupFiles,
          testTimeout: 60_000,
          hookTimeout: 120_000,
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
