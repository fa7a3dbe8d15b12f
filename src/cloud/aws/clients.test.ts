import { createServer } from "node:http";
import { SetDesiredCapacityCommand } from "@aws-sdk/client-auto-scaling";
import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../runtime/log.ts";
import { directAccess } from "../access.ts";
import { Aws } from "./clients.ts";

test("a call that is sent only once never takes a connection that has been idle", async () => {
  const sockets = new Set();
  const server = createServer(({ socket }, response) => {
    sockets.add(socket);
    response.end("<SetDesiredCapacityResponse/>");
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  vi.stubEnv("AWS_ACCESS_KEY_ID", "id");
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "key");
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const aws = new Aws(directAccess(silentLog), { region: "us-east-1", endpoint });

  async function connectionsOf(client) {
    sockets.clear();
    for (const DesiredCapacity of [1, 2, 3]) {
      await client.send(new SetDesiredCapacityCommand({ AutoScalingGroupName: "a", DesiredCapacity }));
    }
    return sockets.size;
  }
  expect(await connectionsOf(aws.autoScaling)).toBe(1);
  expect(await connectionsOf(aws.autoScalingOnce)).toBe(3);
});
