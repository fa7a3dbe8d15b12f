/** Replaced by the build with the version in package.json. */
export const VERSION: string = process.env.NODETIDE_BUILD_VERSION ?? "unbuilt";
