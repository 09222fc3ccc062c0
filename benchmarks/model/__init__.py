"""Times a whole model of the shape of Llama 3 8B."""
