#include <Python.h>  // As FlashInfer's logging.cc does.
#include <export.h>

EXPORT const char* greeting() { return GREETING; }
