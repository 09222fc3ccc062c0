"""Makes the wheels of `cuda_wheel`."""
