#if !defined(FROM_HOST_COPTS) || !defined(__CUDA_ARCH_LIST__)
#error "a macro is missing from this pass"
#endif
#if defined(__CUDA_ARCH__) != defined(CUTLASS_ENABLE_GDC_FOR_SM90)
#error "CUTLASS would compile its PDL waits away"
#endif

__global__ void first_letter(char* out) { *out = TEXT[0]; }

const char* text() { return TEXT; }
