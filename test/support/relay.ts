import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP relay to a loopback port, for breaking the network between a client and a real server. */
export async function startRelay(port: number) {
  const sockets = new Set<Socket>();
  let silent = false;
  const track = (socket: Socket) => {
    sockets.add(socket);
    return socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  };
  const server = createServer((client) => {
    track(client);
    if (silent) return;
    const upstream = track(connect(port, "127.0.0.1"));
    client.pipe(upstream).pipe(client);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  const drop = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    port: (server.address() as AddressInfo).port,
    /** Closes every open connection. */
    drop,
    /** Connections stay open and carry nothing ever again, as when a NAT forgets them. New ones do the same. */
    silence() {
      silent = true;
      for (const socket of sockets) socket.unpipe();
    },
    /** New connections work again. */
    mend() {
      silent = false;
    },
    close() {
      server.close();
      drop();
    },
  };
}
