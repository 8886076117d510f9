/* Rust (legacy and v0) and C++ symbols as people write them. Portable. */
#pragma once

#include "base/buf.h"

/*
 * Adds the plain name to `out` and returns true, or adds nothing and returns false if `name` needs no change.
 *
 * The plain name has no Rust hash, no C++ parameter list or return type, and no compiler suffix such as .llvm.123 or
 * .cold. Mach-O's extra underscore is accepted, and so is a Rust name that a C++ demangler has left half done
 * (core..fmt..write::h0123456789abcdef). `name` need not end in a NUL.
 */
bool demangle(struct buf *out, const char *name, size_t length);
/* Adds the plain name, or else `name` as it is. */
void demangle_or_copy(struct buf *out, const char *name, size_t length);
