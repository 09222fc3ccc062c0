"""Programs that import FlashInfer's own package. `stock.upstream` starts them."""
