// The part of export.py that runs in Node.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [folder, modules, rounds, seconds] = process.argv.slice(2);
const ort = createRequire(`${modules}/`)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(`${folder}/model.onnx`));
const { load, inputs } = await import(pathToFileURL(`${folder}/model.mjs`));
const model = await load();

const [{ dtype, shape }] = inputs;
const x = new (dtype === "int64" ? BigInt64Array : Float32Array)(Uint8Array.from(readFileSync(`${folder}/input`)).buffer);
const feeds = { [session.inputNames[0]]: new ort.Tensor(dtype, x, [...shape]) };
const contenders = [async () => (await model.run(x))[0], async () => (await session.run(feeds))[session.outputNames[0]].data];

const results = contenders.map(() => ({ seconds: Infinity }));
for (let round = 0; round < rounds; round++) {
  for (const [n, run] of contenders.entries()) {
    const times = [], deadline = performance.now() + 1000 * seconds;
    let output;
    while (times.length < 3 || performance.now() < deadline) {
      const started = performance.now();
      output = await run();
      times.push((performance.now() - started) / 1000);
    }
    const median = times.sort((a, b) => a - b)[times.length >> 1];
    results[n] = { seconds: Math.min(results[n].seconds, median), output: Array.from(output) };
  }
}
console.log(JSON.stringify(results));
