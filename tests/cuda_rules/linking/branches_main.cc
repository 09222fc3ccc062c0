#include "tests/cuda_rules/linking/branches.h"

int main() { return left::run(nullptr) + right::run(nullptr) != 42; }
