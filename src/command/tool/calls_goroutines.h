/* The scripts of `calls --time` and `--flow` know a call by its thread and stack pointer. A goroutine keeps neither. */
#pragma once

#include "trace/output/listener.h"

/* Marks the report if it is of Go's functions. */
void calls_mark_goroutines(struct listener *listener);
/* One of the enabled probes that are in Go functions, or NULL. */
const struct probe *calls_find_goroutines(struct listener *listener);
