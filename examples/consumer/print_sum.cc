#include <cstdio>

#include "squares.h"

int main() {
  int sum;
  const cudaError_t status = sum_of_squares(10, &sum);
  if (status != cudaSuccess) return std::puts(cudaGetErrorString(status)), 1;
  std::printf("%d\n", sum);
}
