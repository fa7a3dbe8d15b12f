import { decodeUserData, encodeUserData, MAX_INPUT_BYTES } from "../../providers/aws/bootgate/encoding.ts";
import { losesImagesOnStop } from "../../providers/aws/bootgate/local-disks.ts";
import { addBootGate, caveatOf, SYSTEMS } from "../../providers/aws/bootgate/user-data.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { readLimited, readStandardInput } from "../../runtime/files.ts";
import { choice, list, toggle } from "../../runtime/settings.ts";
import { defineCommand } from "../command.ts";

function readInput(file: string): Buffer {
  try {
    if (file === "-") return readStandardInput(MAX_INPUT_BYTES);
    return readLimited(file, { maxBytes: MAX_INPUT_BYTES, allowPipe: true });
  } catch (cause) {
    throw new UsageError(`Cannot read ${file === "-" ? "standard input" : file}: ${messageOf(cause)}.`, {
      cause,
    });
  }
}

export const command = defineCommand({
  usage: "userdata [file]",
  description:
    'Print the user data in a file ("-" for standard input) with the warm-pool boot gate added, or the gate alone',
  settings: {
    os: choice("The machines' operating system; required", SYSTEMS, undefined),
    prePull: list("Pull this image while the machine warms; repeatable", "IMAGE"),
    poolState: choice("How the pool's members wait", ["Stopped", "Running", "Hibernated"], "Stopped"),
    base64: toggle("Print base64, as a launch template's UserData takes it"),
    gzip: toggle("Compress the result, to fit more into EC2's 16 KB"),
  },
  async run({ os, prePull, poolState, ...encoding }, [file]) {
    if (!os) throw new UsageError(`Name the operating system: --os ${SYSTEMS.join("|")}.`);
    const own = file === undefined ? "" : decodeUserData(readInput(file));
    const gated = addBootGate(own, os, prePull);
    if (poolState !== "Running" && losesImagesOnStop(gated)) {
      throw new UsageError(
        "The user data keeps containerd's images on a RAID of instance store, which a stop wipes, so pre-pulled images would be lost. Leave out --pre-pull, keep containerd off the RAID, or use a Running pool and give --pool-state Running.",
      );
    }
    process.stdout.write(encodeUserData(gated, encoding));
    const notes = [
      file !== undefined && !own.trim() && "The user data is empty, so this is the gate alone.",
      caveatOf(own, os),
    ];
    for (const note of notes) if (note) process.stderr.write(`nodetide: ${note}\n`);
    return 0;
  },
});
