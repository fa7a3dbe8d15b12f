import { MetadataServer } from "./metadata-server.ts";

const SPARE_SERVERS = 8;

/**
 * Metadata servers that hand out a caller's name as its token. Google's libraries keep only the host and
 * port of `GCE_METADATA_HOST`, so each caller needs a port; some are opened ahead, since that takes a tick.
 */
export class Credentials {
  readonly #spare: MetadataServer[] = [];
  readonly #byCaller = new Map<string, MetadataServer>();
  #opening: Promise<unknown> = Promise.resolve();

  static async start(): Promise<Credentials> {
    const credentials = new Credentials();
    for (let count = 0; count < SPARE_SERVERS; count++) credentials.#openSpare();
    await credentials.#opening;
    return credentials;
  }

  hostFor(caller: string): string {
    const known = this.#byCaller.get(caller);
    if (known) return known.host;
    const server = this.#spare.pop();
    if (!server) throw new Error(`At most ${SPARE_SERVERS} new callers can be named at once.`);
    server.update({ token: caller });
    this.#byCaller.set(caller, server);
    this.#openSpare();
    return server.host;
  }

  async close(): Promise<void> {
    await this.#opening;
    await Promise.all([...this.#spare.splice(0), ...this.#byCaller.values()].map((server) => server.close()));
  }

  #openSpare(): void {
    this.#opening = this.#opening.then(async () => this.#spare.push(await MetadataServer.start()));
  }
}
