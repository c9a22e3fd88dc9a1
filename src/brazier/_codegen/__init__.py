"""Printers of the kernel IR: one for each target language. They know no tensor op.

| module | job |
|---|---|
| `llvm`, `llvm_functions` | LLVM assembly, for the `cpu` device and for exported models |
| `cpp`, `cuda`, `hip` | the C++ that both vendors take, and what each adds; the headers beside them open each kernel |
| `wgsl` | WebGPU's shaders |
| `lanes` | the instructions that C++ and WGSL print alike |
"""
