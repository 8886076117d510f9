/* The consumer's side of bpf/d/aggregate.c. */
#pragma once

#include "trace/session/maps.h"
#include "trace/session/session.h"

/* Swaps the halves, hands over what the old one gathered, and empties it. */
MUST_USE struct error *aggregates_drain(const struct maps *maps, struct consumer *consumer);
