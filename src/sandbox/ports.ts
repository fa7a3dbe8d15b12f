import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:net";

const FIRST_PORT = 20_000;
const BLOCK_SIZE = 40;
const BLOCKS = 300;

/** This process's ports that it has yet to hand out. */
const unused: number[] = [];

/** Undefined if the port is taken. */
function listenOn(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).listen(port, "127.0.0.1");
  return once(server, "listening").then(
    () => server,
    (error: NodeJS.ErrnoException) => (error.code === "EADDRINUSE" ? undefined : Promise.reject(error)),
  );
}

/** A block belongs to the process that listens on its first port, for as long as that process lives. */
async function claimBlock(): Promise<void> {
  const start = randomInt(BLOCKS);
  for (let tried = 0; tried < BLOCKS; tried++) {
    const first = FIRST_PORT + ((start + tried) % BLOCKS) * BLOCK_SIZE;
    const claim = await listenOn(first);
    if (!claim) continue;
    claim.unref();
    for (let offset = 1; offset < BLOCK_SIZE; offset++) unused.push(first + offset);
    return;
  }
  throw new Error(`No loopback port from ${FIRST_PORT} up is free. Stop the sandboxes that you do not need.`);
}

async function canListen(port: number): Promise<boolean> {
  const server = await listenOn(port);
  if (server) await once(server.close(), "close");
  return server !== undefined;
}

/**
 * A loopback port for another process to listen on. Nothing takes it before that process starts, or while it
 * restarts: no sandbox is given it again, and it lies below the range that the kernel hands out by itself.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = unused.shift();
    if (port === undefined) await claimBlock();
    else if (await canListen(port)) return port;
  }
}
