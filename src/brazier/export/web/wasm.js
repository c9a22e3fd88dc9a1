async function start(bytes) {
  const { memory, run, __heap_base } = (await WebAssembly.instantiate(bytes)).instance.exports;
  // The inputs, the outputs and the arena follow the weights.
  const ports = [...MODEL.inputs, ...MODEL.outputs];
  const addresses = [roundUp(__heap_base.value, 64)];
  for (const port of ports) addresses.push(roundUp(addresses.at(-1) + bytesOf(port), 64));
  memory.grow(Math.max(0, Math.ceil((addresses.at(-1) + MODEL.arenaBytes - memory.buffer.byteLength) / 65536)));
  const views = ports.map((port, n) => new globalThis[port.array](memory.buffer, addresses[n], count(port)));
  return {
    run(arrays) {
      arrays.forEach((array, n) => views[n].set(array));
      const failure = run(...addresses);
      return { failure, results: views.slice(arrays.length).map((view) => view.slice()) };
    },
  };
}
