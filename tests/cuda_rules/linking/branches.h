#pragma once

namespace left {
int run(int* out);
}
namespace right {
int run(int* out);
}
