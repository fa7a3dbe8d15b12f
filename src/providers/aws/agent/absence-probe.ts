import { connect, type Socket } from "node:net";
import { SECOND } from "../../../runtime/time.ts";

const TIMEOUT_MS = SECOND;
const NOT_FOUND = /^HTTP\/1\.[01] 404 /;

/**
 * Asks whether a path still gives 404, which is nearly all that an idle agent does, for a third of the CPU time of
 * `http.request`. It reads only the status line. On anything else it says no, and the caller makes a proper request.
 */
export class AbsenceProbe {
  readonly #url: URL;
  #socket?: Socket;
  #answer?: (isAbsent: boolean) => void;

  constructor(url: URL) {
    this.#url = url;
  }

  /** One call at a time. Never rejects. */
  isAbsent(headers: Record<string, string>): Promise<boolean> {
    const { protocol, host, pathname } = this.#url;
    if (protocol !== "http:") return Promise.resolve(false);
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#hangUp(), TIMEOUT_MS);
      this.#answer = (isAbsent) => {
        clearTimeout(timer);
        this.#answer = undefined;
        resolve(isAbsent);
      };
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      this.#socket ??= this.#connect();
      this.#socket.write(`GET ${pathname} HTTP/1.1\r\nHost: ${host}\r\n${lines.join("")}\r\n`);
    });
  }

  #connect(): Socket {
    const { hostname, port } = this.#url;
    const socket = connect(Number(port || 80), hostname.replace(/^\[|\]$/g, "")).unref();
    const closed = (): void => void (this.#socket === socket && this.#hangUp());
    return socket
      .on("error", closed)
      .on("end", closed)
      .on("data", (chunk: Buffer) => {
        // What nobody waits for is the rest of the last 404.
        if (!this.#answer) return;
        if (NOT_FOUND.test(chunk.toString("latin1", 0, 16))) this.#answer(true);
        else this.#hangUp();
      });
  }

  #hangUp(): void {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.#answer?.(false);
  }
}
