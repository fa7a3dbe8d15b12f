// The messages of protos/externalgrpc.proto, as plain objects.

export interface GroupQuery {
  id: string;
}

/** For an instance that has no Node, cluster-autoscaler sends the instance's id as both. */
export interface NodeReference {
  providerID: string;
  name: string;
}

export interface Resize extends GroupQuery {
  delta: number;
}

export interface Deletion extends GroupQuery {
  nodes: NodeReference[];
}

export interface Group {
  id: string;
  minSize: number;
  maxSize: number;
  debug: string;
}

export type InstanceState = "instanceRunning" | "instanceCreating" | "instanceDeleting";

export interface Instance {
  id: string;
  status: {
    instanceState: InstanceState;
    errorInfo?: { errorCode: string; errorMessage: string; instanceErrorClass: number };
  };
}
