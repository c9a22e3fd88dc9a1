"""Long runs and faults. `make soak` runs them at full size."""
