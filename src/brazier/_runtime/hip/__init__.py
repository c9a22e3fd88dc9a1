"""AMD's HIP runtime and hipRTC, from an installation of ROCm, through ctypes. Compiled, not run on hardware."""
