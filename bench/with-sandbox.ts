import { startSandbox } from "../test/support/sandbox.ts";

export type Bench = Awaited<ReturnType<typeof startSandbox>>;

export async function withSandbox<T>(
  options: Parameters<typeof startSandbox>[0],
  work: (bench: Bench) => Promise<T>,
): Promise<T> {
  const bench = await startSandbox(options);
  return work(bench).finally(bench.close);
}
