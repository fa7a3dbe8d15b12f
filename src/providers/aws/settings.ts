import { integer, type Setting, text } from "../../runtime/settings.ts";

export const MAX_HEARTBEAT_SECONDS = 172_800;

export const awsSettings = {
  awsRegion: text("The AWS region; unset: as the SDK finds it", "REGION"),
  awsEndpoint: text("Another endpoint for every AWS service", "URL"),
};

/** Seconds, where the handler takes -1 for "not set". */
export function optionalSeconds(help: string, min: number, max: number): Setting<number | undefined> {
  const setting = integer(help, undefined, { min, max });
  return { ...setting, parse: (value) => (value === "-1" ? undefined : setting.parse(value)) };
}
