import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseMime } from "../mime.ts";

/** As much of systemd as the gate leans on: drop-ins, Wants=, a condition, and After=cloud-final.service. */
const SYSTEMCTL = `#!/bin/bash
[[ $1 == start ]] || exit 0
unit=\${!#}
path=$NODETIDE_ROOT/etc/systemd/system/\${unit%.service}.service
values() { cat "$path" "$path".d/*.conf 2>/dev/null | sed -n "s/^$1=//p"; }
for wanted in $(values Wants); do systemctl start "$wanted"; done
for required in $(values ConditionPathExists); do [[ -e $required ]] || exit 0; done
mkdir "$NODETIDE_ROOT/run/\${path##*/}" 2>/dev/null || exit 0
(
  while [[ $(values After) == *cloud-final* && ! -e $NODETIDE_ROOT/run/cloud-final ]]; do sleep 0.1; done
  $(values ExecStart)
  echo "$unit ended with $?"
) &
`;

/** A pull lasts until the file `registry-open` exists. */
const CTR = `#!/bin/bash
echo "ctr $*" >&2
until [[ -e $NODETIDE_ROOT/registry-open ]]; do sleep 0.1; done
[[ $* != *missing* ]]
`;

/** Boothooks on each boot, scripts on the first only; then nodeadm, or an enabled unit, asks for the kubelet. */
const BOOT = `
for hook in boothooks/*; do "$hook"; done
if mkdir scripts-ran 2>/dev/null; then for script in scripts/*; do "$script"; done; fi
touch run/cloud-final
systemctl start kubelet
cat
kill 0
`;

/** A folder that stands in for a machine's disk, and runs its user data with bash. */
export class Machine {
  readonly root = mkdtempSync(join(tmpdir(), "nodetide-machine-"));
  /** What has been printed since the last boot. */
  console = "";
  #boot?: ChildProcess;

  constructor(userData: string) {
    this.write("bin/systemctl", SYSTEMCTL);
    this.write("bin/ctr", CTR);
    this.write("etc/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/env true\n");
    for (const [i, part] of parseMime(userData).parts.entries()) {
      const body = part.slice(part.indexOf("\n\n") + 2);
      if (part.includes("text/cloud-boothook")) this.write(`boothooks/${i}`, body);
      if (part.includes("text/x-shellscript")) this.write(`scripts/${i}`, body);
    }
  }

  get kubeletStarted(): boolean {
    return existsSync(join(this.root, "run/kubelet.service"));
  }

  write(path: string, text = ""): void {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }

  /** Also a reboot. Nothing is inherited but PATH, so no script can find a real cloud. */
  boot(metadataUrl: string, env: Record<string, string> = {}): void {
    this.powerOff();
    rmSync(join(this.root, "run"), { recursive: true, force: true, maxRetries: 5 });
    mkdirSync(join(this.root, "run"));
    this.console = "";
    this.#boot = spawn("bash", ["-c", `exec 2>&1; shopt -s nullglob; ${BOOT}`], {
      cwd: this.root,
      detached: true,
      env: {
        ...env,
        PATH: `${join(this.root, "bin")}:${process.env.PATH}`,
        HOME: this.root,
        NODETIDE_ROOT: this.root,
        AWS_EC2_METADATA_SERVICE_ENDPOINT: metadataUrl,
      },
    });
    this.#boot.stdout?.on("data", (chunk) => {
      this.console += chunk;
    });
  }

  powerOff(): void {
    if (this.#boot?.pid) process.kill(-this.#boot.pid, "SIGKILL");
    this.#boot?.stdout?.destroy();
    this.#boot = undefined;
  }

  async discard(): Promise<void> {
    const ended = this.#boot && once(this.#boot, "exit");
    this.powerOff();
    await ended;
    rmSync(this.root, { recursive: true, maxRetries: 5 });
  }
}
