import { createReadStream } from "node:fs";
import { decodeUserData, encodeUserData, MAX_INPUT_BYTES } from "../../bootgate/encoding.ts";
import { addBootGate, caveatOf, SYSTEMS } from "../../bootgate/user-data.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { defineCommand } from "../command.ts";
import { choice, list, toggle } from "../settings.ts";

/** Stops once past the limit, so that an endless stream is refused like any large file. */
async function readInput(file: string): Promise<Buffer> {
  let input = Buffer.alloc(0);
  try {
    for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
      input = Buffer.concat([input, chunk]);
      if (input.length > MAX_INPUT_BYTES) break;
    }
  } catch (cause) {
    throw new UsageError(`Cannot read ${file}: ${messageOf(cause)}`, { cause });
  }
  return input;
}

export const command = defineCommand({
  usage: "userdata [file]",
  description:
    'Print the user data in a file ("-" for standard input) with the warm-pool boot gate added, or the gate alone',
  settings: {
    os: choice("The machines' operating system; required", SYSTEMS, undefined),
    prePull: list("Pull this image while the machine warms; repeatable", "IMAGE"),
    base64: toggle("Print base64, as a launch template's UserData takes it"),
    gzip: toggle("Compress the result, to fit more into EC2's 16 KB"),
  },
  async run({ os, prePull, ...encoding }, [file]) {
    if (!os) throw new UsageError(`Name the operating system: --os ${SYSTEMS.join("|")}.`);
    const own = file === undefined ? "" : decodeUserData(await readInput(file));
    process.stdout.write(encodeUserData(addBootGate(own, os, prePull), encoding));
    const notes = [
      file !== undefined && !own.trim() && "The user data is empty, so this is the gate alone.",
      caveatOf(own, os),
    ];
    for (const note of notes) if (note) process.stderr.write(`nodetide: ${note}\n`);
    return 0;
  },
});
