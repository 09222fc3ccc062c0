// Inside a raw string, blank lines and what looks like a line marker are data.

#include <cstdio>

extern "C" const char poem[] = R"x(one

# 7 "two" )"

three)x";

__global__ void recite() {
  printf(R"(first

last)");
}
