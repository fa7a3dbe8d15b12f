// Reads and writes an OCI image layout: https://github.com/opencontainers/image-spec/blob/main/image-layout.md
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";

const MEDIA = "application/vnd.oci.image";

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
  platform?: { os: string; architecture: string; variant?: string };
}

export interface Layer {
  descriptor: Descriptor;
  /** The digest of its tar before compression. */
  diffId: string;
}

export interface ImageConfig {
  os: string;
  architecture: string;
  variant?: string;
  config: { Entrypoint?: string[]; [field: string]: unknown };
  rootfs: { type: "layers"; diff_ids: string[] };
  history?: object[];
}

/** By path from the image's root, with no leading slash. */
export type Files = Record<string, { content: Buffer; executable?: boolean }>;

const digestOf = (content: Buffer): string => `sha256:${createHash("sha256").update(content).digest("hex")}`;

const foldersAbove = (path: string): string[] =>
  path.includes("/") ? [...foldersAbove(dirname(path)), dirname(path)] : [];

/** Owned by root and undated, so that the same files always give the same digest. */
function tarOf(files: Files): Promise<Buffer> {
  const tar = pack();
  const paths = Object.keys(files);
  for (const name of [...new Set([...paths, ...paths.flatMap(foldersAbove)])].sort()) {
    const file = files[name];
    const header = { name, mtime: new Date(0), mode: file && !file.executable ? 0o644 : 0o755 };
    if (file) tar.entry(header, file.content);
    else tar.entry({ ...header, type: "directory" });
  }
  tar.finalize();
  return buffer(tar);
}

export class Layout {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
    mkdirSync(join(folder, "blobs/sha256"), { recursive: true });
    writeFileSync(join(folder, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
  }

  /** Removes the image that was last copied here, but for its layers. */
  takeLast(): { config: ImageConfig; layers: Descriptor[] } {
    const take = (path: string) => {
      const json = JSON.parse(readFileSync(path, "utf8"));
      rmSync(path);
      return json;
    };
    const { manifests } = take(join(this.folder, "index.json"));
    const { config, layers } = take(this.#pathOf(manifests.at(-1).digest));
    return { config: take(this.#pathOf(config.digest)), layers };
  }

  async addLayer(files: Files, { gzip = true } = {}): Promise<Layer> {
    const tar = await tarOf(files);
    const descriptor = gzip ? this.#add("layer.v1.tar+gzip", gzipSync(tar)) : this.#add("layer.v1.tar", tar);
    return { descriptor, diffId: gzip ? digestOf(tar) : descriptor.digest };
  }

  addImage(config: ImageConfig, layers: Descriptor[]): Descriptor {
    const { os, architecture, variant } = config;
    const manifest = { config: this.#add("config.v1+json", Buffer.from(JSON.stringify(config))), layers };
    return { ...this.#addDocument("manifest.v1+json", manifest), platform: { os, architecture, variant } };
  }

  /** Makes these images, one for each platform, all that the layout holds. Returns their index's digest. */
  tag(tag: string, manifests: Descriptor[]): string {
    const index = this.#addDocument("index.v1+json", { manifests });
    const tagged = { ...index, annotations: { "org.opencontainers.image.ref.name": tag } };
    writeFileSync(join(this.folder, "index.json"), JSON.stringify({ schemaVersion: 2, manifests: [tagged] }));
    return index.digest;
  }

  #addDocument(type: string, fields: object): Descriptor {
    const document = { schemaVersion: 2, mediaType: `${MEDIA}.${type}`, ...fields };
    return this.#add(type, Buffer.from(JSON.stringify(document)));
  }

  #add(type: string, content: Buffer): Descriptor {
    const digest = digestOf(content);
    writeFileSync(this.#pathOf(digest), content);
    return { mediaType: `${MEDIA}.${type}`, digest, size: content.length };
  }

  #pathOf(digest: string): string {
    return join(this.folder, "blobs", ...digest.split(":"));
  }
}
