import type { CommandSpec } from "./command.ts";

export const COMMANDS = {
  agent: "Drain and label this node, from the metadata service",
  controller: "Reconcile node groups: tags, size, warm pools, recovery, labels, queue",
  status: "Show groups, machines and drains",
  explain: "Say why a pod is pending, or why a node is still here",
  replace: "Replace nodes, each after its new machine is Ready",
  plan: "Say what nodetide would add, remove and replace, and what that saves",
  doctor: "Check the installation, and say how to fix it",
  userdata: "Add the warm-pool boot gate to user data",
  release: "Undo nodetide's changes to groups and Nodes",
  sandbox: "Run a cluster and simulated clouds on this computer",
};

/** Each command is loaded on demand, so that the agent holds no cloud SDK in memory. */
export async function loadCommand(name: string): Promise<CommandSpec> {
  return (await import(`./commands/${name}.ts`)).command;
}
