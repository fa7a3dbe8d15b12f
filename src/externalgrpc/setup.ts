import { UsageError } from "../runtime/errors.ts";
import { type Address, isLoopback, parseAddress } from "../runtime/serve.ts";
import { type Setting, text, toggle, type Values } from "../runtime/settings.ts";
import type { ServerDeps } from "./server.ts";
import type { TlsFiles } from "./tls.ts";

const externalgrpcAddress: Setting<Address | undefined> = {
  help: "Serve cluster-autoscaler's externalgrpc provider here",
  placeholder: "HOST:PORT",
  default: undefined,
  parse: parseAddress,
};

export const externalGrpcSettings = {
  externalgrpcAddress,
  externalgrpcCertFile: text("That server's certificate, for mutual TLS; reloaded on change", "FILE"),
  externalgrpcKeyFile: text("The certificate's key", "FILE"),
  externalgrpcClientCaFile: text("The authority that signs cluster-autoscaler's certificate", "FILE"),
  externalgrpcInsecure: toggle("Allow plain text off loopback: whoever reaches the port can remove nodes"),
  externalgrpcGpuLabel: text(
    "The label that tells cluster-autoscaler that a node has GPUs",
    "KEY",
    "k8s.amazonaws.com/accelerator",
  ),
};

type Flags = Values<typeof externalGrpcSettings>;

const TLS_FLAGS = "--externalgrpc-cert-file, --externalgrpc-key-file and --externalgrpc-client-ca-file";

function tlsOf(values: Flags, { host }: Address): TlsFiles | undefined {
  const { externalgrpcCertFile: cert, externalgrpcKeyFile: key, externalgrpcClientCaFile: ca } = values;
  if (cert && key && ca) return { cert, key, ca };
  if (cert || key || ca) throw new UsageError(`Mutual TLS needs all of ${TLS_FLAGS}.`);
  if (isLoopback(host) || values.externalgrpcInsecure) return undefined;
  throw new UsageError(
    `--externalgrpc-address is not on loopback, so whoever reaches it could remove nodes. Set ${TLS_FLAGS}, or accept plain text with --externalgrpc-insecure.`,
  );
}

export async function setUpExternalGrpc(values: Flags, deps: ServerDeps): Promise<void> {
  const { externalgrpcAddress: address, externalgrpcGpuLabel: gpuLabel } = values;
  if (!address) return;
  const tls = tlsOf(values, address);
  const { serveExternalGrpc } = await import("./server.ts");
  await serveExternalGrpc({ address, tls, gpuLabel }, deps);
}
