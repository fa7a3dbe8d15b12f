import { homedir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../runtime/errors.ts";
import { FileRefusal, readLimited } from "../runtime/files.ts";

/** The clouds' libraries read these themselves, with no limit, so each is tried here first. */
export function checkCredentialFiles(env: NodeJS.ProcessEnv): void {
  const gcloud = env.CLOUDSDK_CONFIG || join(homedir(), ".config", "gcloud");
  const defaults = {
    AWS_CONFIG_FILE: join(homedir(), ".aws", "config"),
    AWS_SHARED_CREDENTIALS_FILE: join(homedir(), ".aws", "credentials"),
    AWS_WEB_IDENTITY_TOKEN_FILE: "",
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: "",
    GOOGLE_APPLICATION_CREDENTIALS: join(gcloud, "application_default_credentials.json"),
  };
  for (const [variable, fallback] of Object.entries(defaults)) {
    const path = env[variable] || fallback;
    try {
      if (path) readLimited(path);
    } catch (error) {
      // A missing file is the library's to judge: it may have another source, or never be called.
      if (error instanceof FileRefusal)
        throw new UsageError(`Cannot read ${path}: ${error.message}. Check ${variable}.`);
    }
  }
}
