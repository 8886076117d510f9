/* Why a stack is not whole. Shared with BPF code. Recordings store these numbers, so a new one comes last. */
#pragma once

enum stack_cut {
	CUT_NONE,
	CUT_DEPTH,	/* It has more frames than were asked for. */
	CUT_MEMORY,	/* The stack's memory could not be read. */
	CUT_COPY,	/* It goes on past the part that was copied. */
	CUT_NO_RULE,	/* Code with neither unwind information nor a frame pointer. */
	CUT_NO_FILE,	/* Code in a file that could not be opened. */
	CUT_NO_CODE,	/* A return address that is in no executable mapping. */
	CUT_NO_PROCESS, /* The process's mappings are unknown. */
	CUT_32_BIT,	/* A 32-bit process. */
	CUT_BUDGET,	/* Events took the late path faster than their stacks could be copied. */
	CUT_LOST,	/* There was no room to walk the stack or to send it. */
	CUT_OTHER_TASK, /* The probe is about a task that is not the one running. */
	CUT_UPROBE,	/* A uprobe has replaced an address, and only the kernel knows the real one. */
	CUT_GO_STACK,	/* Go's system stack, with no link to the goroutine that it works for. */
	CUT_COUNT,
};
