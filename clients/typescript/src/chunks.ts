// Splits files into the chunks of a stream, and joins them again.

import type * as pb from "./proto.js";

const CHUNK_BYTES = 1 << 18;

/** Only a file's first chunk has its path. An empty file has one chunk. */
export function* splitIntoChunks(files: Iterable<pb.File>): Generator<pb.File> {
  for (const file of files) {
    yield { ...file, content: file.content.subarray(0, CHUNK_BYTES) };
    for (let start = CHUNK_BYTES; start < file.content.length; start += CHUNK_BYTES) {
      yield { path: "", content: file.content.subarray(start, start + CHUNK_BYTES), executable: false };
    }
  }
}

/** Returns the whole files by path. A chunk with a path starts a file, and one without continues the previous file. */
export function joinChunks(chunks: pb.File[]): Map<string, pb.File> {
  const files: { first: pb.File; parts: Buffer[] }[] = [];
  for (const chunk of chunks) {
    if (chunk.path) files.push({ first: chunk, parts: [] });
    files.at(-1)?.parts.push(chunk.content);
  }
  return new Map(files.map(({ first, parts }) => [first.path, { ...first, content: Buffer.concat(parts) }]));
}

export function contentByPath(files: ReadonlyMap<string, pb.File>): Map<string, Buffer> {
  return new Map([...files].map(([path, file]) => [path, file.content]));
}
