import { UsageError } from "../runtime/errors.ts";
import { type Address, isLoopback, parseAddress, serve } from "../runtime/serve.ts";
import { list, type Setting, text, type Values } from "../runtime/settings.ts";
import { Feed, type FeedContext } from "./feed.ts";
import { dashboardListener } from "./server.ts";

const DEFAULT_ADDRESS = "127.0.0.1:8090";

const dashboardAddress: Setting<Address | undefined> = {
  help: 'Where the read-only dashboard listens, or "off". It asks for no login',
  placeholder: "HOST:PORT",
  default: parseAddress(DEFAULT_ADDRESS),
  shownDefault: DEFAULT_ADDRESS,
  parse: (value) => (value === "off" ? undefined : parseAddress(value)),
};

export const dashboardSettings = {
  dashboardAddress,
  dashboardAllowedHosts: list("Host names that the dashboard answers to, beside its own address", "NAMES"),
  sandboxUrl: { ...text("Set by the sandbox, to give the dashboard its buttons", "URL"), secret: true },
};

export async function setUpDashboard(
  { dashboardAddress: address, dashboardAllowedHosts, sandboxUrl }: Values<typeof dashboardSettings>,
  context: FeedContext,
  given: ReadonlySet<string>,
): Promise<void> {
  if (!address) return;
  if (sandboxUrl && !isLoopback(URL.parse(sandboxUrl)?.hostname)) {
    throw new UsageError("--sandbox-url must be a loopback URL. Outside the sandbox, leave it unset.");
  }
  const { log, signal } = context;
  const listener = dashboardListener({
    feed: new Feed(context, sandboxUrl !== ""),
    hosts: { listening: address.host, allowed: dashboardAllowedHosts },
    sandboxUrl,
    log,
  });
  try {
    const server = await serve(listener, { ...address, flag: "--dashboard-address", signal });
    const { port } = server.address() as Address;
    log.info({ host: address.host ?? "*", port }, "Serving the dashboard");
    if (!isLoopback(address.host)) log.warn("The dashboard asks for no login, and is open to the network");
  } catch (error) {
    // Nobody asked for this port, so it must not keep the controller from its work.
    if (given.has("dashboardAddress")) throw error;
    log.warn({ error }, "Running without the dashboard");
  }
}
