import { type Clock, SECOND } from "../../../runtime/time.ts";
import { bodyOf, MetadataHttp, type Reply, required } from "../../metadata-http.ts";

/** Short, because a connection that has silently died is blind for this long. */
const LONG_POLL_SECONDS = 5;

/** Keeps a server that ignores `wait_for_change` from being hammered. */
export const PAUSE_MS = 50;

/** The Compute Engine metadata server. Keys are below `instance/`. */
export class GceMetadata {
  readonly clock: Clock;
  readonly #http: MetadataHttp;

  constructor(host: string, clock: Clock) {
    this.clock = clock;
    this.#http = new MetadataHttp(`http://${host}/computeMetadata/v1/instance`);
  }

  /** Undefined for a 404. */
  async get(key: string): Promise<string | undefined> {
    return bodyOf(key, await this.#send(key));
  }

  /** The first call gives the value at once; each later one waits until it changes, or for a few seconds. */
  follow(key: string): () => Promise<string> {
    // No value has this tag.
    let etag = "0";
    return async () => {
      const query = `wait_for_change=true&timeout_sec=${LONG_POLL_SECONDS}&last_etag=${encodeURIComponent(etag)}`;
      etag = "0";
      const reply = await this.#send(`${key}?${query}`, (LONG_POLL_SECONDS + 2) * SECOND);
      const value = required(key, bodyOf(key, reply));
      etag = reply.etag ?? "0";
      return value;
    };
  }

  #send(path: string, timeoutMs?: number): Promise<Reply> {
    return this.#http.send("GET", `/${path}`, { "Metadata-Flavor": "Google" }, timeoutMs);
  }
}
