"""What NVIDIA's driver and AMD's HIP have in common. The packages `cuda` and `hip` fill in each vendor's calls."""
