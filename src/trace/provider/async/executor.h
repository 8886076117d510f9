/* An executor finds its tasks in a module, and the places where something happens to them. It is one file and one row.
 */
#pragma once

#include <elfutils/libdw.h>

#include "abi/async.h"
#include "abi/user_site.h"
#include "base/notice.h"
#include "trace/provider/user/module.h"

enum task_class {
	TASK_ASYNC,
	TASK_BLOCKING, /* A closure on a thread of its own, which may block. */
	TASK_BLOCK_ON,
};

/* The tasks of one type of future. Several kinds may have one name. */
struct task_kind {
	const char *name;     /* Of its future, by future_name(). */
	const char *spelling; /* TASK_BLOCK_ON: the type of the user's future. Its kinds share the string. */
	enum task_class class;
	struct task_layout layout; /* Its `awaits` is set later. */
	bool has_type;		   /* With full debug information. */
	Dwarf_Die future;
	uint32_t first_kind; /* Of its executor. It is set later. */

	/* For finding parked tasks. Each is 0 if it has none. */
	uint64_t poll;	       /* The function that its vtable has for that. */
	uint32_t owner_offset; /* Of its pointer to the scheduler, which lists the live tasks. */
	uint32_t links_offset; /* Of its two links in that list. Without them, the list is a slab of wakers. */
};

enum task_place {
	PLACE_ENTRY,	   /* Of the function at `address`. */
	PLACE_RESULT,	   /* Wherever that function returns, after any tail calls. */
	PLACE_INSTRUCTION, /* Just that one. */
};

enum { ANY_KIND = UINT32_MAX };

/* Those at one address fire in the order of adding. */
struct task_site {
	uint32_t event; /* An enum task_event, or one of block_on. */
	uint32_t kind;	/* An index in the model, or ANY_KIND if the task's address or vtable tells. */
	enum task_place place;
	uint64_t address;
	struct operand task;	    /* PLACE_INSTRUCTION: its address. At an entry that is the first argument. */
	struct operand state;	    /* TASK_CLAIMED and TASK_RELEASED: the new one, if a register has it. */
	struct condition condition; /* PLACE_INSTRUCTION: when it fires. */
	uint32_t first_kind;	    /* Of its executor. It is set later. */
};

/* All the tasks of a module. */
struct task_model {
	struct module *module;
	struct dwarf_index *dwarf; /* NULL if the module has none. */
	struct notices *notices;   /* For what cannot be followed, if the rest can. They mark no result. */
	struct pointers *pointers; /* For instances.h. */
	VEC(struct task_kind) kinds;
	VEC(struct task_site) sites;
};

struct executor {
	const char *name;
	/* Adds nothing if the module does not have it. An error says why one that it has cannot be followed. */
	MUST_USE struct error *(*find)(struct task_model *model);
};

/* NULL ends the list. */
extern const struct executor *const executors[];
