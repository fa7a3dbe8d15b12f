import { isManaged } from "../../api/node-group.ts";
import { TerminalError } from "../../runtime/errors.ts";
import type { Values } from "../../runtime/settings.ts";
import type { CloudAccess } from "../access.ts";
import type { CloudRelease } from "../cloud.ts";
import { releaseUnattended } from "./asg/release-command.ts";
import { Aws } from "./client/clients.ts";
import { awsSettings } from "./settings.ts";

export const settings = awsSettings;

export function setUp(flags: Values<typeof settings>, access: CloudAccess): CloudRelease {
  const aws = new Aws(access, { region: flags.awsRegion, endpoint: flags.awsEndpoint });
  return async (group, options) => {
    // A group that is only tagged has nothing to undo, and so needs no credentials.
    if (!isManaged(group) && !group.status?.held) return true;
    try {
      await releaseUnattended({ ...options, aws }, group);
      return true;
    } catch (error) {
      if (!(error instanceof TerminalError && error.reason === "NotFound")) throw error;
      options.say(
        "AWS has no such group in this account and region. If it is in another, run this again there.",
      );
      return false;
    }
  };
}
