import type { AuthClient } from "google-auth-library";
import { messageOf } from "../../runtime/errors.ts";
import { GcpError } from "./errors.ts";

const SCOPE = "https://www.googleapis.com/auth/compute";

async function findClient(): Promise<AuthClient> {
  // Loaded at the first call, so that a controller with no use for GCP never looks for its credentials.
  const { GoogleAuth, gcpMetadata } = await import("google-auth-library");
  // The library would remember for ever that a metadata server once failed to answer.
  gcpMetadata.resetIsAvailableCache();
  // Every call names its project. Naming one here keeps the library from running gcloud to find one.
  return new GoogleAuth({ scopes: SCOPE, projectId: "-" }).getClient();
}

/** Application Default Credentials. */
export class Credentials {
  #client: Promise<AuthClient> | undefined;

  async headers(): Promise<Record<string, string>> {
    try {
      this.#client ??= findClient();
      const headers: Record<string, string> = {};
      (await (await this.#client).getRequestHeaders()).forEach((value, name) => {
        headers[name] = value;
      });
      return headers;
    } catch (error) {
      this.forget();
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
