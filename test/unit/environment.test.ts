import { expect, test } from "vitest";
import { scrub } from "../support/environment.ts";

test("tests get nothing of the caller's environment but what is allowed", () => {
  const names = `METADATA_SERVER_DETECTION HTTPS_PROXY no_proxy DRY_RUN NODE_NAME QUEUE_URL NO_COLOR FORCE_COLOR TZ LANG
    NODE_OPTIONS AWS_PROFILE KUBECONFIG NODETIDE_DRY_RUN NOT_YET_INVENTED PATH NODETIDE_TOOLS`;
  const env = Object.fromEntries(names.split(/\s+/).map((name) => [name, "the caller's"]));
  scrub(env);
  expect(Object.keys(env).filter((name) => env[name] === "the caller's")).toEqual(["PATH", "NODETIDE_TOOLS"]);
});
