import { X509Certificate } from "node:crypto";
import { createSecureContext, createServer, type Server } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { readNamed } from "../runtime/files.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { SECOND, sleep } from "../runtime/time.ts";

/** In PEM: our certificate, its key, and the authority of the clients. */
export type TlsFiles = Record<"cert" | "key" | "ca", string>;

const POLL_MS = 2 * SECOND;

function load(files: TlsFiles): TlsFiles {
  const read = (path: string): string => {
    const text = readNamed(path).toString();
    // Node.js would take an empty authority for none, and then trust the public ones.
    if (!text.includes("-----BEGIN ")) throw new Error(`${path} is not a PEM file`);
    return text;
  };
  return { cert: read(files.cert), key: read(files.key), ca: read(files.ca) };
}

/** Throws unless the three can serve together, which they cannot halfway through a renewal. */
function checked(pems: TlsFiles): TlsFiles {
  new X509Certificate(pems.ca);
  createSecureContext(pems);
  return pems;
}

/** Polls, because a mounted Secret changes by the swap of a link, which file watches miss. */
async function keepCurrent(
  server: Server,
  { files, first }: { files: TlsFiles; first: TlsFiles },
  log: Log,
  signal: AbortSignal,
): Promise<void> {
  const outage = new Outage(log, "Reloading the externalgrpc certificates");
  let current = first;
  while (!signal.aborted) {
    try {
      const next = load(files);
      if (!isDeepStrictEqual(next, current)) {
        server.setSecureContext(checked(next));
        current = next;
        log.info("Reloaded the externalgrpc certificates");
      }
      outage.succeeded();
    } catch (error) {
      outage.failed(error);
    }
    await sleep(POLL_MS, signal);
  }
}

function loadFirst(files: TlsFiles): TlsFiles {
  try {
    return checked(load(files));
  } catch (cause) {
    const flags = "--externalgrpc-cert-file, --externalgrpc-key-file and --externalgrpc-client-ca-file";
    throw new UsageError(`Cannot use the TLS files: ${messageOf(cause)}. Check ${flags}.`, { cause });
  }
}

/** Admits only clients with a certificate from the authority. It keeps the last valid files. */
export async function mutualTlsServer(files: TlsFiles, log: Log, signal: AbortSignal): Promise<Server> {
  const first = loadFirst(files);
  const server = createServer({
    ...first,
    requestCert: true,
    rejectUnauthorized: true,
    ALPNProtocols: ["h2"],
  });
  server.on("tlsClientError", (error, { authorizationError }) =>
    log.debug({ error: authorizationError ?? error }, "An externalgrpc client failed the TLS handshake"),
  );
  void keepCurrent(server, { files, first }, log, signal);
  return server;
}
