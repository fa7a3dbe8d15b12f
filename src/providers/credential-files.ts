import { UsageError } from "../runtime/errors.ts";
import { FileRefusal, readLimited } from "../runtime/files.ts";
import { CLOUDS } from "./index.ts";

/** The clouds' SDKs read these files with no size limit, so each is tried here first. */
export function checkCredentialFiles(env: NodeJS.ProcessEnv): void {
  const files = Object.values(CLOUDS).flatMap((cloud) => Object.entries(cloud.credentialFiles(env)));
  for (const [variable, fallback] of files) {
    const path = env[variable] || fallback;
    try {
      if (path) readLimited(path);
    } catch (error) {
      // A missing file is no error here: the SDK may have another source, or never be called.
      if (error instanceof FileRefusal)
        throw new UsageError(`Cannot read ${path}: ${error.message}. Check ${variable}.`);
    }
  }
}
