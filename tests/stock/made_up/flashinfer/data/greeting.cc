#include <export.h>

EXPORT const char* greeting() { return GREETING; }
