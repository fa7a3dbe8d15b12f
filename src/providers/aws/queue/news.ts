/** One open lifecycle action. */
export interface Hook {
  group: string;
  name: string;
  token?: string;
}

interface Transition {
  hook: Hook;
  fromPool: boolean;
  toPool: boolean;
}

/** What a message says of an instance. Times are epoch milliseconds. */
export type Subject =
  | { kind: "spot"; hibernates: boolean }
  | { kind: "rebalance" }
  | { kind: "stop"; state: string }
  | { kind: "start" }
  | { kind: "maintenance"; arn?: string; stops: boolean; opensAt?: number; closesAt?: number }
  | { kind: "maintenanceOver"; arn: string }
  | ({ kind: "terminate" } & Transition)
  | ({ kind: "launch" } & Transition);

export type News = Subject & {
  instanceId: string;
  /** The event's own id, which its duplicates share. */
  id: string;
  /** When it was sent. */
  time: number;
};

export type HookNews = Extract<News, { hook: Hook }>;

/** News that calls for a drain. */
export type Interruption = Exclude<News, { kind: "start" | "launch" | "maintenanceOver" }>;
