// Each library loads, and is the release that its header describes.

#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nccl.h>

int main() {
  int blas = 0, fft = 0, rand = 0, solver = 0, sparse = 0, nccl = 0;
  cublasGetProperty(MINOR_VERSION, &blas);
  cufftGetVersion(&fft);
  curandGetVersion(&rand);
  cusolverGetProperty(PATCH_LEVEL, &solver);
  cusparseGetProperty(MINOR_VERSION, &sparse);
  ncclGetVersion(&nccl);
  return blas != CUBLAS_VER_MINOR || fft != CUFFT_VERSION || rand != CURAND_VERSION ||
         solver != CUSOLVER_VER_PATCH || sparse != CUSPARSE_VER_MINOR || nccl != NCCL_VERSION_CODE;
}
