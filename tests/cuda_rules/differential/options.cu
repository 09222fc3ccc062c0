// Code that the options in BUILD.bazel change, with managed memory, a lambda and a texture.

#include <type_traits>

static_assert(std::is_same_v<std::remove_cvref_t<const int&>, int>);

__managed__ int launches;

template <typename Function>
__global__ void transform(float* values, Function function, cudaTextureObject_t texture) {
  float& value = values[threadIdx.x];
  value = function(value) / cosf(value) + tex1Dfetch<float>(texture, launches);
}

int scale(float* values, float factor, char sign) {
  transform<<<1, 32>>>(values, [=] __device__(float x) { return logf(x) * factor + sign; }, 0);
  cudaMemset(values, FILLER, sizeof(float));
  return ++launches + sign;
}
