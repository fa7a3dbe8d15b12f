// Plain JavaScript and no cache, because the repository is read-only where this runs.
export default {
  test: {
    include: ["test/nodes/*.test.ts"],
    setupFiles: ["test/support/scrub-environment.ts"],
    cache: false,
    reporters: ["verbose"],
    // The files use the same addresses.
    fileParallelism: false,
    maxConcurrency: 32,
    testTimeout: 240_000,
    hookTimeout: 240_000,
  },
};
