#include "squares.h"

#include <cstdio>

int main() {
  int sum = 0, devices = 0;
  if (sum_of_squares(0, &sum) != cudaErrorInvalidValue) return 1;
  if (cudaGetDeviceCount(&devices) != cudaSuccess) return std::puts("no GPU: launch skipped"), 0;
  return sum_of_squares(10, &sum) != cudaSuccess || sum != 385;
}
