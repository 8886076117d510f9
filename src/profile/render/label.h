/* What a frame is called in a picture or a listing. All of it is printable UTF-8, whatever bytes the name has. */
#pragma once

#include "base/buf.h"
#include "profile/profile.h"

/* "inlined", "kernel" and so on; empty for ordinary code. */
const char *label_kind(enum frame_kind kind);

void label_add_name(struct buf *out, const struct frame *frame);
/* "memcpy [inlined]" */
void label_add_marked(struct buf *out, const struct frame *frame);
/*
 * The telling end of a long name, without generic arguments and parameters: "Vec::push" for
 * "alloc::vec::Vec<T, A>::push". Cutting such names from the right would leave a graph full of "core::iter::ada…".
 */
void label_add_short(struct buf *out, const struct frame *frame);
/* The most that `room` characters can say, or nothing. viewer/labels.js does the same by measuring. */
void label_add_fitted(struct buf *out, const struct frame *frame, size_t room);
