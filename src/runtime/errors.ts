/** Wrong usage or configuration. The process exits with 2. The message names the field and the fix. */
export class UsageError extends Error {}

/** A failure that retrying cannot fix. `reason` is stable, for status conditions. */
export class TerminalError extends Error {
  readonly reason: string;

  constructor(reason: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses has no message of its own.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message || error.name : String(error);
}
