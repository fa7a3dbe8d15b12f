import { type AuthClient, GoogleAuth, gcpMetadata } from "google-auth-library";

export function findDefaultClient(scope: string): Promise<AuthClient> {
  // The library would remember for ever that a metadata server once failed to answer.
  gcpMetadata.resetIsAvailableCache();
  // Every call names its project. Naming one here keeps the library from running gcloud to find one.
  return new GoogleAuth({ scopes: `https://www.googleapis.com/auth/${scope}`, projectId: "-" }).getClient();
}
