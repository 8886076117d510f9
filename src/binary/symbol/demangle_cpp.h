/* C++ symbols, by the parser in LLVM's headers. Portable. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The name, for the caller to free, or NULL if the symbol is not valid or stands for too much. */
char *demangle_cpp(const char *symbol, size_t length);

#ifdef __cplusplus
}
#endif
