/* Sequences of the host's instructions that a walk must know on sight. */
#pragma once

#include "base/reader.h"

/* Whether the bytes before `code.at` are the system call that starts a thread, and perhaps tests of it. */
bool code_follows_clone(struct reader code);
/* Whether `code` is the trampoline that makes the rt_sigreturn system call. */
bool code_returns_from_signal(struct reader code);
/* Whether `code` is glibc's __start_context, which a coroutine returns to. */
bool code_ends_context(struct reader code);
/* If `code`, in Go's gate to C, is the call, its size. Otherwise 0. */
size_t code_size_of_cgo_call(struct reader code);
/* Whether `code`, a function of Go's, takes the frame pointer of the stack that it switches to before it calls. */
bool code_drops_go_frame_pointer(struct reader code);
