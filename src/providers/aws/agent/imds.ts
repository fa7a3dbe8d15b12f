import { createHash } from "node:crypto";
import { type Clock, HOUR, MINUTE, SECOND } from "../../../runtime/time.ts";
import { bodyOf, MetadataHttp, type Reply } from "../../metadata-http.ts";

/** Only a Spot notice starts a countdown. Each is a multiple of the first, so that the agent wakes once for all. */
export const POLL_MS = { spot: 275, lifecycle: 2200, other: 5500 };

const TOKEN_TTL_MS = HOUR;

/** Event ids end in a hash, as the termination handler's do. */
export const eventIdOf = (prefix: string, text: string): string =>
  `${prefix}-${createHash("sha256").update(text).digest("hex")}`;

/** The EC2 instance metadata service: version 2, or version 1 while no token is to be had. */
export class Imds {
  readonly clock: Clock;
  readonly #http: MetadataHttp;
  #token: string | undefined;
  #renewAt: number | undefined;
  #renewal: Promise<void> | undefined;

  constructor(url: string, clock: Clock) {
    this.clock = clock;
    this.#http = new MetadataHttp(url);
  }

  /** `path` is below `/latest/`. Undefined for a 404. */
  async get(path: string): Promise<string | undefined> {
    if (this.#renewAt === undefined) await this.#renew();
    else if (this.clock.now() > this.#renewAt) void this.#renew();
    const token = this.#token;
    const reply = await this.#send(path);
    if (reply.status !== 401) return bodyOf(path, reply);
    if (this.#token === token) await this.#renew();
    if (this.#token !== undefined) return bodyOf(path, await this.#send(path));
    throw new Error(
      "The metadata service requires a token and gives none. Use hostNetwork, or raise the instance's hop limit to 2",
    );
  }

  #send(path: string): Promise<Reply> {
    const headers = this.#token === undefined ? {} : { "x-aws-ec2-metadata-token": this.#token };
    return this.#http.send("GET", `/latest/${path}`, headers);
  }

  /** Never rejects. Sources that find the token stale at the same moment share one call. */
  #renew(): Promise<void> {
    const headers = { "x-aws-ec2-metadata-token-ttl-seconds": TOKEN_TTL_MS / SECOND };
    this.#renewal ??= this.#http
      .send("PUT", "/latest/api/token", headers)
      .catch(() => undefined)
      .then((reply) => {
        this.#token = reply?.status === 200 && /^[!-~]+$/.test(reply.body) ? reply.body : undefined;
        this.#renewAt = this.clock.now() + (this.#token ? TOKEN_TTL_MS - 5 * MINUTE : MINUTE);
        this.#renewal = undefined;
      });
    return this.#renewal;
  }
}
