/** The first word of a message about an action, and its plain verb. Other messages are left as they are. */
const VERBS = new Map(
  Object.entries({
    ask: ["Asking"],
    bring: ["Brought"],
    delete: ["Deleting", "Deleted"],
    grow: ["Growing"],
    keep: ["Keeping"],
    mark: ["Marking", "Marked"],
    remove: ["Removing", "Removed"],
    replace: ["Replacing", "Replaced"],
    set: ["Setting", "Set"],
    taint: ["Tainting", "Tainted"],
    update: ["Updating", "Updated"],
  }).flatMap(([verb, forms]) => forms.map((form) => [form, verb])),
);

/** The same message from a dry run, which does none of it: "Removing i-1" becomes "Dry run: would remove i-1". */
export const asDryRun = (message: string): string =>
  `Dry run: ${message.replace(/^\w+/, (word) => (VERBS.has(word) ? `would ${VERBS.get(word)}` : word))}`;
