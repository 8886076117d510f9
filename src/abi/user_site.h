/* What the BPF code of the pid, USDT and async providers knows about each place that it probes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/firing.h"
#include "abi/pause.h"

/* Registers are numbered by their place in the kernel's struct pt_regs. */
enum x86_register {
	X86_R15,
	X86_R14,
	X86_R13,
	X86_R12,
	X86_RBP,
	X86_RBX,
	X86_R11,
	X86_R10,
	X86_R9,
	X86_R8,
	X86_RAX,
	X86_RCX,
	X86_RDX,
	X86_RSI,
	X86_RDI,
	X86_RIP = 16,
	X86_FLAGS = 18,
	X86_RSP,
};

enum arm64_register { ARM64_LR = 30, ARM64_SP, ARM64_PC, ARM64_PSTATE };

#if defined(__x86_64__) || defined(DOWSE_TARGET_x86_64)
enum { PC_REGISTER = X86_RIP, SP_REGISTER = X86_RSP };
#else
enum { PC_REGISTER = ARM64_PC, SP_REGISTER = ARM64_SP };
#endif

enum { NO_REGISTER = 0xff };

/* A value in the traced thread: base + index * scale + displacement, or what is in memory at that address. */
struct operand {
	int64_t displacement;
	uint8_t base; /* The program counter is the address of the probe. */
	uint8_t index;
	uint8_t scale;
	int8_t index_size; /* Sizes are in bytes, and negative for what is signed. */
	int8_t size;
	uint8_t shift; /* Bits to drop first, for %ah and its kin. */
	bool is_memory;
};

enum condition_kind {
	CONDITION_ALWAYS,
	CONDITION_FLAGS,   /* Bit N of `mask` is the answer when the condition flags, packed, make N. */
	CONDITION_ZERO,	   /* operand & mask is zero. */
	CONDITION_NONZERO, /* operand & mask is not. */
	CONDITION_LEAVES,  /* The operand is an address outside the function. */
};

/* x86's carry, parity, zero, sign and overflow flags, from bit 0 up. arm64's are V, C, Z and N. */
enum { X86_CARRY = 1, X86_PARITY = 2, X86_ZERO = 4, X86_SIGN = 8, X86_OVERFLOW = 16 };

/* When a jump is taken, or leaves its function. */
struct condition {
	enum condition_kind kind;
	uint64_t mask;
	struct operand operand;
};

/* A function's own code, and the part that the compiler moved away as cold. */
enum { FUNCTION_PARTS = 2 };

/* Where several share an address, they fire in this order. */
enum user_site_kind {
	SITE_LANDING, /* The return address of a call that may have ended in a jump. */
	SITE_CALL,    /* The call before that. */
	SITE_LEARN,   /* An entry, at which a thread waits until those two are in place. */
	SITE_ARRIVAL, /* The entry of a function whose jumps are followed, or of one that they lead to. */
	SITE_ENTRY,
	SITE_OFFSET,
	SITE_USDT,
	SITE_TASK, /* Of the async provider. */
	SITE_RETURN,
	SITE_CALLEE_RETURN, /* That of a function that the jumps lead to. */
	SITE_TAIL_CALL,
	SITE_UNSEEN,	  /* The same jump, which fires if the return address has no probe. */
	SITE_ONWARD_JUMP, /* A further one, to a SITE_ARRIVAL. */
	SITE_LOOP,	  /* A jump back to the entry. It fires nothing, and keeps the entry from firing again. */
};

/* A bit for each kind that is not for bpf/provider/tail_call.c. */
enum {
	PLAIN_SITES =
		1 << SITE_ENTRY | 1 << SITE_OFFSET | 1 << SITE_USDT | 1 << SITE_TASK | 1 << SITE_RETURN | 1 << SITE_LOOP
};

/* The arguments that can be restated: those that C passes in x86-64's registers. */
enum { SHIFTED_ARGUMENTS = 6 };

/* A site may lie a few instructions from the place that it stands for. This restates the thread as it is there. */
struct shift {
	int32_t pc; /* These two are added to the registers. */
	int32_t sp;
	bool is_sp_from_fp;
	uint8_t restated; /* Bit N: argument N is `arguments[N]`. */
	struct operand arguments[SHIFTED_ARGUMENTS];
};

struct task_place_row {
	uint32_t event;	     /* An enum task_event. */
	uint32_t kind;	     /* Its number, or 0 if the vtable tells. */
	uint32_t first_kind; /* Of its executor. */
	uint64_t address;    /* The file's own, of the place that the site stands for. */
	struct operand value;
	struct operand state; /* Of size 0 if it is to be read from the task. */
};

struct user_site {
	enum user_site_kind kind;
	uint32_t batch; /* The number, from 1, of the sites that are attached with it. 0 for a landing's. */
	enum hit_kind hit_kind;
	bool is_in_goroutine;
	bool is_on_long_nop; /* SITE_USDT: it stands for the nop before. */
	union {
		struct operand arguments[FIRING_ARGS]; /* SITE_USDT. */
		struct {
			bool has_loop;	    /* SITE_ENTRY */
			bool is_go;	    /* Go has a calling convention of its own. */
			bool has_value;	    /* SITE_RETURN: it is no tail call. */
			bool needs_landing; /* SITE_TAIL_CALL */
			int64_t offset;	    /* From the start of the function. */
			struct condition condition;
			struct {
				int64_t start; /* From the probe. */
				uint64_t size;
			} parts[FUNCTION_PARTS];
			struct shift shift;
			struct task_place_row task; /* SITE_TASK */
		};
	};
};

/* What a uprobe hands to its program. */
union user_cookie {
	uint64_t word;
	struct {
		uint32_t site;
		uint32_t pid; /* The process that may fire it, or one of these: */
	};
};

#define PID_CHECKED_BY_KERNEL 0
#define PID_ANY_BUT_TRACER UINT32_MAX
#define PID_NONE (UINT32_MAX - 1)
#define PID_MEASURING (UINT32_MAX - 2) /* dowse, to learn what a hit costs. The site is NO_SITE. */
#define NO_SITE UINT32_MAX

/* The stack pointer tells threads apart, and also goroutines, which can change threads at any instruction. */
struct call_key {
	uint64_t stack_pointer;
	uint32_t pid;
	uint32_t probe_id;
};
