import { sleep } from "../../src/runtime/time.ts";
import type { Service } from "../../src/sandbox/service.ts";
import type { Member } from "./fleets.ts";
import type { World } from "./world.ts";

/** Runs an agent whenever this machine runs, until it is terminated. */
export async function keepAgent({ sandbox }: World, { id, nodeName }: Member, until: AbortSignal) {
  let agent: Service | undefined;
  while (!until.aborted && sandbox.host.find(id)) {
    const { state, spec } = sandbox.host.find(id);
    const metadata =
      spec.cloud === "aws"
        ? { INSTANCE_METADATA_URL: spec.metadataUrl }
        : { GCE_METADATA_HOST: new URL(spec.metadataUrl).host };
    const env = {
      ...metadata,
      NODE_NAME: nodeName,
      ENABLE_REBALANCE_DRAINING: "true",
      DELETE_BLOCKED_PODS: "true",
    };
    if (state === "running") agent ??= await sandbox.startNodetide(["agent"], { env });
    else agent = await agent?.kill().then(() => undefined);
    await sleep(100);
  }
  await agent?.kill();
}
