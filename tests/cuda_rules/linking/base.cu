__device__ int shared_counter;

__device__ __noinline__ int bump() { return ++shared_counter; }
