export interface Port {
  readonly name: string;
  readonly dtype: string;
  readonly shape: readonly number[];
}

export const inputs: readonly Port[];
export const outputs: readonly Port[];

export interface Model {
  /** Tensors are flat and row-major. An index that is out of range rejects with a `RangeError`. */
  run(...arrays: Inputs): Promise<Outputs>;
  /** Frees the model's memory. */
  dispose(): void;
}

/** Loads the weights from beside this module, or from a URL or bytes. */
export function load(source?: string | URL | ArrayBuffer | ArrayBufferView): Promise<Model>;
