"""WebGPU through the `wgpu` extra, which drives Vulkan, Metal and Direct3D 12."""
