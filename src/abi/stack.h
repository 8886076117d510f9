/* What bpf/stack and src/stack share: the unwind tables that go down, and the stacks that come up. */
#pragma once

#include <stddef.h>

#include "abi/cut.h"
#include "abi/rule.h"
#include "abi/sample.h"
#include "abi/uprobes.h"

/* Any other id is a hash of the frames, or else the serial number of a late copy. */
enum { STACK_ID_EMPTY, STACK_ID_LOST, STACK_ID_OTHER_TASK, STACK_ID_FIRST_HASH };
#define STACK_ID_SERIAL (1ULL << 63)
/* A late copy for the sample that is its slot's next record. */
#define STACK_ID_SAMPLE (3ULL << 62)

/* A user frame is one word: an image's id above a 32-bit file offset, or FRAME_WORD_GENERATED and an address. */
#define FRAME_WORD_GENERATED (1ULL << 61)
#define FRAME_WORD_RETURN (1ULL << 60)
#define FRAME_WORD_PLACE (FRAME_WORD_RETURN - 1)

/* How the kernel knows a file. The time tells a program from the one that has been copied over it. */
struct file_key {
	uint64_t inode; /* The address of its struct inode, or VDSO_INODE. */
	uint64_t number;
	uint64_t modified;
};

enum { VDSO_INODE = 1 };

/* A mapping that is not an ELF file's own, but lies where some file's code could have been. */
struct copy_key {
	uint64_t process; /* Tells it from every other, and from itself before an exec. */
	uint64_t start;
	uint64_t end;
};

/* The part of such a mapping that user space has found to hold a file's bytes. All zero if none does. */
struct copied_code {
	struct file_key file;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
};

struct file_table {
	uint32_t image;	 /* 0 if the file holds generated code. */
	uint32_t levels; /* Of its tree of blocks. 0 if the file could not be read. */
};

/*
 * A file's rows are a tree of full blocks, so it needs no pointers: entry i of block n leads to block
 * n * BLOCK_ROWS + i of the level below. Blocks are elements of a hash map, which takes memory only as it fills.
 */
enum { BLOCK_ROWS = 256, MAX_LEVELS = 3 };

struct block_key {
	uint32_t image;
	uint16_t level; /* 0 for the blocks that hold rules. */
	uint16_t index;
};

struct table_block {
	uint32_t offsets[BLOCK_ROWS]; /* Ascending. Unused entries are UINT32_MAX. */
	uint16_t rules[BLOCK_ROWS];   /* Indexes into stack_shared.rules. */
};

enum { MAX_PROBE_BOUNDS = 1 << 13, MAX_CPUS = 1 << 13 };
enum { MAX_RULES = 1 << 16, RULE_CACHE_BITS = 14, PLAIN_SETS = 1 << 14, SEEN_SETS = 1 << 14, SEEN_WAYS = 4 };
enum { RULE_INDEX_UNKNOWN, RULE_INDEX_COMPLEX };

/* Mapped into user space. */
struct stack_shared {
	/* In these three an entry is one word, so it cannot tear, and a newer one just replaces it. */
	uint64_t seen[SEEN_SETS][SEEN_WAYS];	   /* Ids whose records have been sent. */
	uint64_t plain[PLAIN_SETS][2];		   /* See bpf/stack/plain.h. */
	uint64_t rule_cache[1 << RULE_CACHE_BITS]; /* The high bits of a frame's word, above its rule's index. */

	uint64_t cuts[CUT_COUNT];
	uint64_t next_serial;
	uint64_t lost_samples;
	uint64_t pid_namespace; /* dowse's, and how deep it is nested. */
	uint32_t pid_level;
	uint32_t is_blind;     /* The kernel's mappings cannot be read, so every walk is left to user space. */
	uint32_t reader_woken; /* Saves waking it for each record. */
	uint32_t padding;
	struct file_key identified; /* The answer of stack_identify(). */

	struct unwind_rule rules[MAX_RULES];
	/* From the start of the kernel's text: 0, then where the code that runs probes starts and ends, in turn. */
	uint32_t probe_bounds[MAX_PROBE_BOUNDS];
	uint16_t cpu_slots[MAX_CPUS]; /* The slot of scratch memory that each tries first. */
};

enum stack_record_type {
	RECORD_USER_STACK,
	RECORD_KERNEL_STACK,
	RECORD_CHUNK,
	RECORD_LATE,
	RECORD_SPACE,
	RECORD_SAMPLE
};

struct stack_header {
	uint16_t type;
	uint16_t cut;
	uint32_t slot; /* Of the scratch memory. A slot's chunks come before its late record, with no other between. */
	uint32_t pid;  /* May be 0 if no address needs it. */
	uint32_t max_frames;
	uint64_t id;
	uint64_t time;
	/* A stack's frames follow, leaf first. After RECORD_SPACE comes the address. */
};

enum { CHUNK_SIZE = 1024, KEPT_CHUNKS = 2048 };

/*
 * The far part of a large stack seldom changes between copies, so user space keeps it, for each slot, in a table
 * indexed by KEPT_CHUNK_INDEX. A chunk that equals the one kept there is sent without its bytes.
 */
#define KEPT_CHUNK_INDEX(address) ((address) / CHUNK_SIZE % KEPT_CHUNKS)

struct stack_chunk {
	uint16_t type;
	uint16_t is_kept;
	uint32_t slot;
	uint64_t id;
	uint64_t address; /* A multiple of CHUNK_SIZE, so a chunk is within one page. */
	uint8_t bytes[CHUNK_SIZE];
};

struct late_stack {
	struct stack_header
		header; /* `cut` is the cause to give if the copy falls short. No id is wanted for 0 frames. */
	struct unwind_registers registers;
	uint64_t code;		  /* The bytes at pc. */
	uint64_t missing_address; /* If a file had no table: an address in it, and its key. */
	struct file_key missing;
	struct copy_key unknown_copy; /* Unless its `end` is 0: the mapping at that address, which may be a copy. */
	struct uprobe_state uprobes;  /* Sent only as far as its `count`. */
};

/* A probe's own frames are on top of a kernel stack. This many more are taken, and user space removes them. */
enum { PROBE_FRAMES = 8, MAX_KERNEL_FRAMES = 127 };

/* The rest is BPF's own, and is here for its size. */

struct code_range {
	uint64_t start;
	uint64_t size;
	uint64_t
		to_word; /* Added to a return address, these give its frame's word and choose its set of plain rules. */
	uint64_t to_set;
	struct file_table table;
};

struct known_range {
	struct code_range range;
	uint64_t vma;	    /* The address of the kernel's record of the mapping. */
	uint32_t vma_print; /* A hash of that record, or 0 if it cannot be relied on. */
	uint32_t version;   /* Of the address space, when the record was last seen. */
};

/* The task's start and its count of execs tell an address space from an earlier one in the same memory. */
struct space_key {
	uint64_t mm;
	uint64_t start_time;
	uint64_t exec_count;
};

enum { WINDOW_SIZE = 4096, KERNEL_OBJECT_SIZE = 512, REMEMBERED_RANGES = 16, RANGE_HINTS = 512 };

/* A copy of part of the stack. */
struct stack_window {
	uint64_t slot;
	uint64_t start;
	uint64_t size;
	uint64_t last_sp; /* Where the walk before ended. */
	uint64_t word;	  /* The one that was read last. */
	uint64_t fp;	  /* Of the cursor, during plain steps. */
	uint8_t bytes[WINDOW_SIZE];
};

struct found_vma {
	uint64_t address, print, start, end, offset, is_executable, is_special;
	struct file_key file;
};

struct stack_scratch {
	uint64_t is_claimed;
	uint64_t mm;
	uint64_t hash;
	uint64_t has_generated;
	uint64_t is_late;
	uint64_t tracks_saved; /* This is the second walk, which keeps track of every register that it can. */
	uint64_t count;
	uint64_t max_count;
	uint64_t frame_pc; /* These two are the firing's. */
	uint64_t frame_sp;
	uint64_t wanted_start; /* The part of the stack that a plain step has found outside the window. */
	uint64_t wanted_end;
	struct unwind_cursor cursor;
	struct unwind_rule rule;
	struct code_range range;       /* Of the latest frame. */
	struct space_key ranges_owner; /* The address space that `ranges` were found in. */
	uint64_t version;	       /* Its count of changes. */
	uint64_t range_count;
	struct known_range ranges[REMEMBERED_RANGES];
	uint8_t range_hints[RANGE_HINTS]; /* Indexes into those, by address. They may be wrong. */
	struct stack_window window;
	struct found_vma vma;
	struct found_vma possible_copy; /* Set aside while the next one is looked up. */
	uint64_t object[KERNEL_OBJECT_SIZE / 8];
	struct stack_chunk chunk;
	uint64_t kept_prints[KEPT_CHUNKS]; /* Hashes of the chunks that user space keeps. */
	struct late_stack late;
	struct sample_header sample;
	struct stack_header header;
	uint64_t frames[]; /* CONSTANT(stack_capacity) of them. */
};

_Static_assert(offsetof(struct stack_scratch, frames) - offsetof(struct stack_scratch, sample) ==
		       sizeof(struct sample_header) + sizeof(struct stack_header),
	       "a record is sent from these three as they lie");
