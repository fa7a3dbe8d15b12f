import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../../runtime/log.ts";
import { startAws } from "../../../sandbox/aws/cloud.ts";
import { directAccess } from "../../access.ts";
import { Aws } from "./clients.ts";
import { powerOf } from "./power.ts";

test("an instance that EC2 does not list is gone, unless it shows life or is another cloud's", async () => {
  const cloud = await startAws({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
  onTestFinished(() => cloud.close());
  for (const [name, value] of Object.entries(cloud.env)) vi.stubEnv(name, value);
  const aws = new Aws(directAccess(silentLog), { endpoint: cloud.env.AWS_ENDPOINT_URL });
  const machines = [
    { id: "i-0aaaaaaaaaaaaaaaa", providerId: "aws:///eu-west-1a/i-0aaaaaaaaaaaaaaaa" },
    { id: "i-0123456789abcdef0", providerId: "aws:///us-east-1a/i-0123456789abcdef0" },
    { id: "vm-1", providerId: "gce://project/us-central1-a/vm-1" },
  ];
  const powers = await powerOf(aws, machines, (id) => id === "i-0aaaaaaaaaaaaaaaa");
  expect([...powers.values()]).toEqual(["on", "gone", "on"]);
});
