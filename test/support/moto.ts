import { freePort } from "../../src/sandbox/ports.ts";
import { Service } from "../../src/sandbox/service.ts";
import { waitFor } from "../../src/sandbox/wait.ts";
import { Workspace } from "../../src/sandbox/workspace.ts";
import { awsClients } from "./aws.ts";
import { outsideTool } from "./tools.ts";

/** moto, an imitation of AWS that owes nothing to ours. Pass the test's context, to skip where moto cannot be had. */
export async function startMoto(context?: Parameters<typeof outsideTool>[1]) {
  const command = await outsideTool("moto_server", context);
  const port = String(await freePort());
  const workspace = new Workspace();
  const launch = () => ({
    command,
    args: ["-H", "127.0.0.1", "-p", port],
    env: { PATH: process.env.PATH, HOME: workspace.folder, AWS_EC2_METADATA_DISABLED: "true" },
  });
  const server = await new Service(workspace, { name: "moto", launch }).start();
  try {
    await waitFor("moto", () => {
      if (server.pid === undefined) throw new Error(`moto ended as it started:\n${server.tail()}`);
      return server.logs().includes("Running on");
    });
  } catch (error) {
    await workspace.close();
    throw error;
  }
  const env = {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${port}`,
    AWS_REGION: "us-east-1",
    AWS_DEFAULT_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "moto",
    AWS_SECRET_ACCESS_KEY: "moto",
  };
  return { env, ...awsClients(env), logs: () => server.logs(), close: () => workspace.close() };
}
