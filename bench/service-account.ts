const MOUNT_AND_RUN = `
mount -t tmpfs tmpfs /var/run &&
mkdir -p /var/run/secrets/kubernetes.io &&
ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount &&
exec "$@"`;

/**
 * Runs a program that finds `folder` where a pod finds its service account. A mount namespace keeps that from
 * every other process, and hides any real account from this one.
 */
export const withServiceAccount = (folder: string, program: string, args: string[]) => ({
  command: "unshare",
  args: ["--map-root-user", "--mount", "sh", "-c", MOUNT_AND_RUN, folder, program, ...args],
});
