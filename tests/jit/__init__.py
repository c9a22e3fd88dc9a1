"""What the JIT devices promise beyond right values: fusion, reuse, caching and recovery."""
