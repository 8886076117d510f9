/*
 * Turns samples and D's stacks into a recording, and hands that to its sinks in chunks.
 *
 * It notes the names that cannot be had later, or elsewhere: the kernel's, generated code's, and each frame's symbol.
 * Inlined calls and lines are left to the fold. An image is kept only until the chunk that it is in has gone out.
 */
#pragma once

#include "record/recording.h"
#include "stack/samples.h"
#include "stack/store.h"

struct kernel_lookup;
struct recorder;

/* The store gives the names. Free the recorder before it, and before the address spaces that frames came from. */
struct recorder *recorder_new(struct stack_store *store, struct recording_sink *sinks);
/* Accepts NULL. */
void recorder_free(struct recorder *recorder);

/* Takes over `lookup`, and asks it before the store. So the kernel's list of symbols may never be read. */
void recorder_use_kernel_lookup(struct recorder *recorder, struct kernel_lookup *lookup);

/* Before the first event. `unit` is for RECORDING_COUNTS. */
void recorder_start(struct recorder *recorder, enum recording_mode mode, uint64_t period_ns, const char *unit);

void recorder_add(struct recorder *recorder, const struct stack_sample *sample);

/* An event can be put together from these instead. The rows that they return last until recorder_add_event(). */
uint32_t recorder_thread(struct recorder *recorder, pid_t pid, pid_t tid, const char *name);
uint32_t recorder_push_label(struct recorder *recorder, uint32_t parent, const char *text);
/* `kind` is one of those that are known by name. */
uint32_t recorder_push_source(struct recorder *recorder, uint32_t parent, enum recorded_kind kind,
			      const struct source_frame *source);
uint32_t recorder_push_frame(struct recorder *recorder, uint32_t parent, const struct stack_frame *frame);
uint32_t recorder_push_stack(struct recorder *recorder, uint32_t parent, const struct stack *stack);
void recorder_add_event(struct recorder *recorder, const struct event *event);

/* Hands over what has been added. It also lets go of files, so call it now and then even if nothing has been. */
void recorder_flush(struct recorder *recorder);
/* Hands over the last chunk. */
void recorder_finish(struct recorder *recorder, const struct recording_end *end);
