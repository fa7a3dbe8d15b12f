import { UsageError } from "../../../runtime/errors.ts";

const HOST = /^[a-z\d][a-z\d.-]*(?::\d+)?$/i;
const NAME = /^[a-z\d][a-z\d._/-]*(?<tag>:\w[\w.-]{0,127})?(?<digest>@sha256:[a-f\d]{64})?$/;
const MAX_LENGTH = 512;

/** The full name that the kubelet would ask for, which ctr needs. It contains nothing that a shell would act on. */
export function qualifyImage(image: string): string {
  const [first = "", ...rest] = image.split("/");
  const hasHost = rest.length > 0 && (/[.:]/.test(first) || first === "localhost");
  const [host, name] = hasHost ? [first, rest.join("/")] : ["docker.io", image];
  const found = image.length <= MAX_LENGTH && HOST.test(host) && NAME.exec(name)?.groups;
  if (!found) {
    throw new UsageError(
      `Invalid value ${JSON.stringify(image)} for --pre-pull: use an image name such as nginx:1.27.`,
    );
  }
  const library = host === "docker.io" && !name.includes("/") ? "library/" : "";
  return `${host}/${library}${name}${found.tag || found.digest ? "" : ":latest"}`;
}

/** A pull that fails is left to the kubelet. The retries cover nodeadm's restart of containerd. */
export function prePullScript(images: string[]): string {
  return `#!/bin/bash
images=(${[...new Set(images)].join(" ")})

pull() {
  local login=()
  if [[ $1 =~ ^[0-9]{12}\\.dkr[.-]ecr(-fips)?\\.([a-z0-9-]+)\\.(amazonaws\\.com(\\.cn)?|on\\.aws)/ ]]; then
    login=(--user "AWS:$(aws ecr get-login-password --region "\${BASH_REMATCH[2]}")")
  fi
  ctr --namespace k8s.io images pull --hosts-dir /etc/containerd/certs.d "\${login[@]}" "$1" >/dev/null
}

for image in "\${images[@]}"; do
  for pause in 0 2 10; do
    sleep "$pause"
    pull "$image" && echo "Pulled $image" && continue 2
  done
  echo "Could not pull $image"
done`;
}

/** The images of a script made by `prePullScript`, wherever it stands in `text`. */
export function imagesIn(text: string): string[] {
  return /^images=\(([\w./:@ -]+)\)$/m.exec(text)?.[1]?.split(" ") ?? [];
}
