"""Shows in layers that all of FlashInfer builds, on a machine that is too small to build it all."""
