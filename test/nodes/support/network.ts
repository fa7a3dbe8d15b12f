// The network between the machines. It lies in the run's own namespace, which has no other link.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { pipeline } from "node:stream";
import { API_SERVICE_ADDRESS } from "../../../src/sandbox/control-plane/arguments.ts";

export const GATEWAY = "10.0.0.1";

export const addressesOf = (number: number) => ({
  node: `10.0.0.${10 + number}`,
  pods: `10.244.${number}.0/24`,
});

const ip = (command: string) => execFileSync("ip", command.split(" "));

/** Returns what takes it down again. */
export function startNetwork() {
  if (!process.env.NODETIDE_TEST_CGROUPS || Object.keys(networkInterfaces()).join() !== "lo") {
    throw new Error('These tests need namespaces of their own. Run them with "npm run test:nodes".');
  }
  // A bridge with no address of its own changes it as machines come and go.
  ip("link add vpc group 1 address 02:00:00:00:00:01 up type bridge");
  for (const address of [`${GATEWAY}/24`, `${API_SERVICE_ADDRESS}/32`]) ip(`address add ${address} dev vpc`);
  return () => ip("link delete group 1");
}

let links = 0;

/** Gives the network namespace of process `pid` its eth0. */
export function plugIn(number: number, pid: number) {
  const { node, pods } = addressesOf(number);
  // The same after a reboot, or the others' ARP entries would be stale.
  const mac = `02:00:00:00:01:${number.toString(16).padStart(2, "0")}`;
  const link = `machine${++links}`;
  ip(`link add ${link} group 1 master vpc up type veth peer name eth0 address ${mac} netns ${pid}`);
  ip(`route replace ${pods} via ${node}`);
}

/** Lets machines reach what listens on loopback. `urlFor` is given the caller's address. */
export async function forward(host: string, port: number, urlFor: (caller: string) => string | undefined) {
  const server = createServer({ noDelay: true }, (caller) => {
    const url = urlFor(caller.remoteAddress);
    if (!url) return caller.destroy();
    const target = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true });
    pipeline(caller, target, caller, () => {});
  });
  await once(server.listen(port, host).unref(), "listening");
  return `http://${host}:${port}`;
}
