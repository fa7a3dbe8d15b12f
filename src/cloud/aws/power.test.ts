import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../runtime/log.ts";
import { startAws } from "../../sandbox/aws/cloud.ts";
import { directAccess } from "../access.ts";
import { Aws } from "./clients.ts";
import { powerOf } from "./power.ts";

test("an instance that EC2 does not list is gone, and another cloud's machine is not", async () => {
  const cloud = await startAws({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
  onTestFinished(() => cloud.close());
  for (const [name, value] of Object.entries(cloud.env)) vi.stubEnv(name, value);
  const aws = new Aws(directAccess(silentLog), { endpoint: cloud.env.AWS_ENDPOINT_URL });
  const powers = await powerOf(aws, [
    { id: "i-0123456789abcdef0", providerId: "aws:///us-east-1a/i-0123456789abcdef0" },
    { id: "vm-1", providerId: "gce://project/us-central1-a/vm-1" },
  ]);
  expect(Object.fromEntries(powers)).toEqual({ "i-0123456789abcdef0": "gone", "vm-1": "on" });
});
