/** The last value given for one of the termination handler's flags, or else its variable. */
function settingOf(flag: string, argv: string[], env: NodeJS.ProcessEnv): string | undefined {
  const variable = flag.toUpperCase().replaceAll("-", "_");
  const typed = argv.map((word) => new RegExp(`^--?${flag}(?:=(.*))?$`).exec(word)).findLast(Boolean);
  return typed ? (typed[1] ?? "true") : env[`NODETIDE_${variable}`] || env[variable] || undefined;
}

/** The command that stands in for the termination handler, for those who only change the image. */
export function commandForHandler(
  argv: string[],
  env: NodeJS.ProcessEnv,
): "agent" | "controller" | undefined {
  if (argv[0] !== undefined && !argv[0].startsWith("-")) return undefined;
  const queueMode = settingOf("enable-sqs-termination-draining", argv, env);
  // A value that is neither true nor false is refused by the command that it reaches.
  const wantsQueue = queueMode ? /^(1|t|true)$/i.test(queueMode) : settingOf("queue-url", argv, env);
  if (wantsQueue) return "controller";
  return queueMode || settingOf("node-name", argv, env) ? "agent" : undefined;
}
