async function start(weights) {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter();
  if (!adapter) throw new Error("There is no WebGPU adapter here. Load the model's wasm32 build instead.");
  const device = await adapter.requestDevice();
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  for (const kind of ["validation", "out-of-memory"]) device.pushErrorScope(kind);

  const buffers = MODEL.buffers.map(({ size, start }) => {
    const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
    if (start !== undefined) device.queue.writeBuffer(buffer, 0, weights, start, size);
    return buffer;
  });
  const pipelines = await Promise.all(
    MODEL.shaders.map(({ code, kinds }) => {
      const entries = kinds.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } }));
      const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
      return device.createComputePipelineAsync({ layout, compute: { module: device.createShaderModule({ code }) } });
    }),
  );
  const groups = MODEL.launches.map(({ shader, words, bound }) => {
    const uniform = device.createBuffer({ size: 4 * words.length, usage: UNIFORM | COPY_DST });
    device.queue.writeBuffer(uniform, 0, new Uint32Array(words));
    const entries = [uniform, ...bound.map((n) => buffers[n])].map((buffer, binding) => ({ binding, resource: { buffer } }));
    return device.createBindGroup({ layout: pipelines[shader].getBindGroupLayout(0), entries });
  });
  const error = (await device.popErrorScope()) ?? (await device.popErrorScope());
  if (error) throw new Error(`WebGPU cannot load the model: ${error.message}`);

  // The outputs and the flags of the index checks lie together, at the end of the buffer that the inputs begin.
  const [ports] = buffers;
  const resultBytes = MODEL.buffers[0].size - MODEL.outputsAt[0];
  return {
    async run(arrays) {
      arrays.forEach((array, n) => {
        const padded = new Uint8Array(roundUp(array.byteLength, 4));
        padded.set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
        device.queue.writeBuffer(ports, MODEL.inputsAt[n], padded);
      });
      const encoder = device.createCommandEncoder();
      encoder.clearBuffer(ports, MODEL.flagsAt);
      const pass = encoder.beginComputePass();
      MODEL.launches.forEach(({ shader, grid }, n) => {
        pass.setPipeline(pipelines[shader]);
        pass.setBindGroup(0, groups[n]);
        pass.dispatchWorkgroups(...grid);
      });
      pass.end();
      const staging = device.createBuffer({ size: resultBytes, usage: MAP_READ | COPY_DST });
      encoder.copyBufferToBuffer(ports, MODEL.outputsAt[0], staging, 0, resultBytes);
      device.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ);
      const bytes = staging.getMappedRange().slice(0);
      staging.destroy();
      const view = (type, at, length) => new type(bytes, at - MODEL.outputsAt[0], length).slice();
      return {
        failure: view(Int32Array, MODEL.flagsAt, MODEL.failures.length).findIndex(Boolean) + 1,
        results: MODEL.outputs.map((port, n) => view(globalThis[port.array], MODEL.outputsAt[n], count(port))),
      };
    },
    dispose: () => device.destroy(),
  };
}
