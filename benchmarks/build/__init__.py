"""Times this build against ninja running one nvcc for each source and wheel."""
