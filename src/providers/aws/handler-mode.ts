import { type Command, drainsOnAny, type Invocation, isOn, settingOf } from "../installation.ts";

const QUEUE_MODE = "enable-sqs-termination-draining";

export const readsQueue = (controller: Invocation): boolean =>
  settingOf(controller, "queue-url") !== undefined;

export const readsNotices = (command: Command, invocation: Invocation): boolean =>
  command === "agent"
    ? drainsOnAny(invocation, ["spot-interruption", "scheduled-event", "asg-lifecycle"])
    : readsQueue(invocation);

/** The command that stands in for the termination handler, for those who only change the image. */
export function commandForHandler(argv: string[], env: NodeJS.ProcessEnv): Command | undefined {
  if (argv[0] !== undefined && !argv[0].startsWith("-")) return undefined;
  const invocation = { words: argv, env };
  const queueMode = settingOf(invocation, QUEUE_MODE);
  // A value that is neither true nor false is refused by the command that it reaches.
  const wantsQueue = queueMode ? isOn(invocation, QUEUE_MODE) : settingOf(invocation, "queue-url");
  if (wantsQueue) return "controller";
  return queueMode || settingOf(invocation, "node-name") ? "agent" : undefined;
}
