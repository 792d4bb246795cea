// Tells what kind of file was chosen, by its content, since a browser goes only by its name.

import { Problem } from "../lib/problem.js";

const HEAD_BYTES = 1024;
const GZIP_SIGNATURE = [0x1f, 0x8b];

/** @param {Blob} content */
async function headOf(content) {
  return new Uint8Array(await content.slice(0, HEAD_BYTES).arrayBuffer());
}

/** @param {File} file */
async function unpacked(file) {
  const head = await headOf(file).catch(() => {
    throw new Problem("The file has changed or moved since you chose it. Choose it again.", { field: "file" });
  });
  if (!GZIP_SIGNATURE.every((byte, index) => head[index] === byte)) return file;
  const stream = file.stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).blob().catch(() => {
    throw new Problem("This compressed file cannot be unpacked. It may have been cut off.", { field: "file" });
  });
}

/** @param {File} file @param {string} encoding Empty for UTF-8 and UTF-16, which the service tells by itself. */
export async function readSource(file, encoding) {
  const content = await unpacked(file);
  if (content.size === 0) throw new Problem("The file is empty.", { field: "file" });
  const start = new TextDecoder().decode(await headOf(content));
  const isJson = /^\s*[[{]/.test(start);
  const mediaType = isJson ? "application/json" : "text/csv";
  return { content, contentType: encoding ? `${mediaType}; charset=${encoding}` : mediaType };
}
