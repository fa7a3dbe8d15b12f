import type { AuthClient } from "google-auth-library";
import { messageOf } from "../../../runtime/errors.ts";
import { GcpError } from "./errors.ts";

/** The library's errors for a request have its `config`. */
const hadNoAnswer = (error: unknown): boolean =>
  error instanceof Error && "config" in error && !("response" in error && error.response);

/** Application Default Credentials. */
export class Credentials {
  #client: Promise<AuthClient> | undefined;
  readonly #scope: string;

  constructor(scope: string) {
    this.#scope = scope;
  }

  async headers(): Promise<Record<string, string>> {
    try {
      // Loaded at the first call, so that a controller with no use for GCP never pays for the library.
      this.#client ??= import("./default-client.ts").then((loaded) => loaded.findDefaultClient(this.#scope));
      const headers: Record<string, string> = {};
      (await (await this.#client).getRequestHeaders()).forEach((value, name) => {
        headers[name] = value;
      });
      return headers;
    } catch (error) {
      this.forget();
      if (hadNoAnswer(error)) {
        const message = `The source of Google Cloud credentials did not answer. ${messageOf(error)}`;
        throw new GcpError("Unavailable", message, { cause: error });
      }
      throw new GcpError(
        "NoCredentials",
        "No Google Cloud credentials. Use Workload Identity, run on a VM with a service account, " +
          `or set GOOGLE_APPLICATION_CREDENTIALS. ${messageOf(error)}`,
        { cause: error },
      );
    }
  }

  forget(): void {
    this.#client = undefined;
  }
}
