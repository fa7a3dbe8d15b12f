/** A refusal, as the API reports it. */
export class AwsError extends Error {
  readonly code: string;
  readonly status: number;

  constructor(code: string, message: string, status = 400) {
    super(message);
    this.name = code;
    this.code = code;
    this.status = status;
  }
}

/** Auto Scaling gives most refusals this one code. */
export function invalid(message: string): AwsError {
  return new AwsError("ValidationError", message);
}

export function notModelled(what: string): AwsError {
  return new AwsError("NotSimulated", `The sandbox does not model ${what}.`);
}
