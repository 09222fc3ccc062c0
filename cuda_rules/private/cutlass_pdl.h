// rules_cuda compiles all images with one command line, so this sets the macro for each image.

#if __CUDA_ARCH__ >= 900
#define CUTLASS_GDC_ENABLED 1
#endif
