// The compiler, not the preprocessor, answers these questions about lines.

constexpr int line_of_caller(int line = __builtin_LINE()) { return line; }

extern "C" const int host_sees[] = {line_of_caller(), __LINE__};

const char* file_of_caller(const char* file = __builtin_FILE()) { return file; }
const char* this_file() { return file_of_caller(); }

__global__ void write_line(int* out) { *out = line_of_caller(); }
