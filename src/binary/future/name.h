/* What users call a future. Portable. */
#pragma once

#include <stdbool.h>

/*
 * From a type or function as DWARF or a demangler spells it: `svc::db_query` for svc::db_query::{async_fn_env#0} and
 * for its body, and `tokio::time::Sleep` for that type and for its poll(). The caller frees it.
 *
 * Symbols do not tell an async function from a plain one that starts with an async block, so both have the function's
 * name. That function's later blocks are `svc::main#1` and so on, and a block inside any of these is
 * `svc::main::{block#0}`. Pin, Box and the like have the name of what they hold.
 */
char *future_name(const char *spelling);
/* The same, with any {impl#N} replaced by the type that `symbol`, the demangled name of the future's body, gives. */
char *future_name_by_symbol(const char *spelling, const char *symbol);
/* Legacy symbols do not number blocks. Whether the name that came from one may stand for the full `name`. */
bool future_name_fits(const char *from_symbol, const char *name);
