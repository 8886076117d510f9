/* What users call a future. Portable. */
#pragma once

/*
 * From a type or function as DWARF or a demangler spells it: `svc::db_query` for svc::db_query::{async_fn_env#0} and
 * for its body, and `tokio::time::Sleep` for that type and for its poll(). The caller frees it.
 */
char *future_name(const char *spelling);
