// Bundles the program into dist/, or into --outdir. Commands are separate chunks, so each loads only what
// it uses. With --no-sandbox, as for the container image, the sandbox is left out.
import { chmod, readFile, rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { licencesOf } from "./licences.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version } = JSON.parse(await readFile("package.json", "utf8"));
const options = { "no-sandbox": { type: "boolean" }, outdir: { type: "string" } };
const { outdir = "dist", "no-sandbox": noSandbox } = parseArgs({ options }).values;

const withoutSandbox = {
  name: "without-sandbox",
  setup({ onLoad }) {
    onLoad({ filter: /cli\/commands\/sandbox\.ts$/ }, () => ({
      contents: `import { UsageError } from "../../runtime/errors.ts";
        throw new UsageError("This build has no sandbox. Run it from a clone or from the npm package.");`,
    }));
  },
};

// The page shares modules with the program, and none of their parts that need Node.js.
const withoutNode = {
  name: "without-node",
  setup({ onResolve }) {
    onResolve({ filter: /^node:/ }, () => ({ external: true, sideEffects: false }));
  },
};

// Importing node:http reads all its exports, and since Node.js 22 one of them loads the whole of fetch.
// Requiring it reads only those in use.
const httpWithoutFetch = {
  name: "http-without-fetch",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(node:)?http$/ }, ({ kind }) =>
      kind === "import-statement" ? { path: "http", namespace: "required" } : undefined,
    );
    onLoad({ filter: /^http$/, namespace: "required" }, () => ({
      contents: 'module.exports = require("node:http");',
    }));
  },
};

if (outdir === "dist") await rm(outdir, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { nodetide: "src/cli/main.ts" },
  absWorkingDir: process.cwd(),
  outdir,
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  // The ES builds of the AWS clients shake down to the few calls in use.
  mainFields: ["module", "main"],
  // The kubeconfig library brings in Node.js's own, which warns of its deprecation on every run since Node.js 21.
  alias: { punycode: "punycode/punycode.js" },
  // Names stay, so that stack traces can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: "external",
  loader: { ".proto": "text" },
  metafile: true,
  plugins: [httpWithoutFetch, ...(noSandbox ? [withoutSandbox] : [])],
  define: {
    "process.env.NODETIDE_BUILD_VERSION": JSON.stringify(version),
    // It warns of future SDK versions, and the bundle carries its own.
    "process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED": '"true"',
  },
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  logLevel: "warning",
});
const page = await build({
  entryPoints: ["main.tsx", "main.css", "index.html", "icon.svg"].map((file) => `src/dashboard/page/${file}`),
  absWorkingDir: process.cwd(),
  outdir: `${outdir}/dashboard`,
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  format: "esm",
  minify: true,
  metafile: true,
  plugins: [withoutNode],
  logLevel: "warning",
});
await chmod(`${outdir}/nodetide.js`, 0o755);
await writeFile(
  `${outdir}/THIRD-PARTY-LICENSES.txt`,
  licencesOf(Object.keys({ ...metafile.inputs, ...page.metafile.inputs })),
);
