// The Compute Engine part of a ledger. Times are epoch milliseconds.

/** An insert or a delete, recorded before it is sent. While it has no answer and is wanted, it is sent again as it stands. */
export interface GcpCall {
  /** The VM. */
  name: string;
  zone: string;
  /** Makes a repeat harmless. */
  requestId: string;
  at: number;
  /** The answer: the operation that carries it out, or why it failed. */
  operation?: string;
  failure?: { reason: string; why: string };
}

export interface GcpLaunch extends GcpCall {
  /** Where the group lists its types. */
  machineType?: string;
  /** The placement that the planner asked for, which may differ from the one that was tried. */
  planned?: string;
  /** The public half of the VM's join token. */
  tokenId?: string;
  /** The last error that left its outcome unknown. */
  trouble?: string;
}

export interface GcpLedger {
  /** Each is dropped once its VM has started, or will not. */
  launches?: GcpLaunch[];
  /** Each is dropped once its VM is gone. */
  deletions?: GcpCall[];
  /** Zones and placements that are backed off after a failed launch. */
  zones?: Record<string, { failures: number; until: number; why?: string }>;
  /** A hash of what the VMs were made from. `zones` holds for as long as it does. */
  zonesBasis?: string;
  /** The group's revision, as last read. */
  revision?: string;
  /** Of the instance template, as last read. */
  templateId?: string;
  /** When an insert last failed because it asked for the longer preemption notice. */
  noticeRefusedAt?: number;
}
