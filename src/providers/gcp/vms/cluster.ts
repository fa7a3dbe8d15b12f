import { NAMESPACES } from "../../../kube/resources.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import type { LeaderContext } from "../../context.ts";
import type { Cluster } from "./ownership.ts";

/** Reads who this cluster is, once. */
export function clusterOf({ clusterName: name, kube, signal }: LeaderContext): () => Promise<Cluster> {
  let uid: string | undefined;
  return async () => {
    if (!name) {
      throw new TerminalError(
        "NoClusterName",
        "A GCP group labels its VMs with the cluster's name. Give that with --cluster-name.",
      );
    }
    // A list, which the planner needs the right to anyway.
    const options = { fieldSelector: "metadata.name=kube-system", signal };
    uid ??= (await kube.list(NAMESPACES, options))[0]?.metadata.uid;
    if (!uid) throw new Error("The cluster has no kube-system namespace yet");
    return { name, uid };
  };
}
