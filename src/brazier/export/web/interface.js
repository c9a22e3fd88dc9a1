const described = ({ name, dtype, shape }) => Object.freeze({ name, dtype, shape: Object.freeze([...shape]) });
const count = (port) => port.shape.reduce((a, b) => a * b, 1);
const bytesOf = (port) => count(port) * globalThis[port.array].BYTES_PER_ELEMENT;
const roundUp = (n, step) => Math.ceil(n / step) * step;

export const inputs = Object.freeze(MODEL.inputs.map(described));
export const outputs = Object.freeze(MODEL.outputs.map(described));

async function read(source) {
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  const url = new URL(source, import.meta.url);
  if (url.protocol === "file:" && globalThis.process?.versions?.node) {
    return (await import("node:fs/promises")).readFile(url);
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot fetch ${url}: status ${response.status}.`);
  return new Uint8Array(await response.arrayBuffer());
}

function check(arrays) {
  if (arrays.length !== MODEL.inputs.length) {
    throw new TypeError(`The model takes ${MODEL.inputs.length} inputs, not ${arrays.length}.`);
  }
  MODEL.inputs.forEach((port, n) => {
    if (!(arrays[n] instanceof globalThis[port.array]) || arrays[n].length !== count(port)) {
      throw new TypeError(`${port.name} must be a ${port.array} of ${count(port)} elements, for [${port.shape}].`);
    }
  });
}

export async function load(source = MODEL.file) {
  const bytes = await read(source);
  if (!new TextDecoder().decode(bytes.subarray(-1024)).includes(MODEL.stamp)) {
    throw new Error(`This is not the whole ${MODEL.file} that was exported with this module. Is an old copy cached?`);
  }
  let engine = await start(bytes);
  return {
    async run(...arrays) {
      if (!engine) throw new Error("The model has been disposed of.");
      check(arrays);
      const { results, failure } = await engine.run(arrays);
      if (failure) throw new RangeError(MODEL.failures[failure - 1]);
      return results;
    },
    dispose() {
      engine?.dispose?.();
      engine = null;
    },
  };
}
