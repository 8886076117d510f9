/*
 * Holding one thread of a running program while the probes of its new library, program or child are attached, or
 * while breakpoints are taken out of a copy of its code.
 *
 * A breakpoint would be fatal after kill -9 of dowse. SIGSTOP would outlive dowse, and the parent would see it. A
 * lasting ptrace turns ignored signals into interrupted calls, and shuts out debuggers and LeakSanitizer. So a uprobe
 * keeps the thread waiting at a trap, where it is in no system call, until dowse has seized that thread alone. dowse
 * lets go as soon as the probes are live, and the kernel does so if dowse dies.
 */
#pragma once

#include <sys/types.h>

#include "abi/hold.h"
#include "abi/link.h"
#include "base/vec.h"

struct holder;

enum held_event {
	HELD_LOADED, /* The process has mapped code, none of which has run. */
	HELD_EXECED, /* It runs a new program, not even its loader yet. */
	HELD_FORKED, /* It is new, and has not run. */
	HELD_MOVED,  /* It has put other memory in the place of a file's code. It does not wait for this to be taken. */
	HELD_UNREPAIRED, /* And breakpoints are left in that memory. */
};

struct held {
	enum held_event event;
	pid_t pid;
	bool has_new_leader; /* A thread other than the first has exec'd. */

	/* Of code that has been moved. */
	uint64_t inode;
	uint64_t offset;
	uint64_t size;
	int refusal; /* The errno that kept it from being repaired. */
};

struct held_list VEC_OF(struct held);

MUST_USE struct error *holder_new(struct holder **out);
/* Lets every thread go, and holds none from now on. Accepts NULL. */
void holder_free(struct holder *holder);

/* The link symbols of bpf/provider/hold.c. */
void holder_resolve(const struct holder *holder, const char *name, struct link_value *out);
/* `kinds` has a bit for each enum hold_kind. Threads pass the other traps freely. */
void holder_want(struct holder *holder, uint32_t kinds);

/* Readable when a thread is held. */
int holder_fd(const struct holder *holder);
/* Adds the threads that are held now. They stay so until holder_release(). */
void holder_take(struct holder *holder, struct held_list *out);
void holder_release(struct holder *holder);
/* How often a thread went on because dowse did not answer. */
uint64_t holder_missed_count(const struct holder *holder);
/* How often one went on to map over its code without being followed. */
uint64_t holder_unfollowed_count(const struct holder *holder);
/* How often a thread other than the first went on to exec without being followed. */
uint64_t holder_unfollowed_exec_count(const struct holder *holder);
