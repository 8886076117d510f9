/*
 * The 10-byte nop of x86-64 that newer kernels optimise. At a uprobe's first firing in a process, they replace it with
 *
 *	lea -128(%rsp), %rsp
 *	call TRAMPOLINE
 *
 * and the trampoline makes a system call in place of the trap. When the uprobe goes, they put back only the first half.
 * The call stays for a thread that is between the two, and to any other it is the nop's operand. Shared with BPF code.
 */
#pragma once

/* The zeros are the operand. */
#define LONG_NOP "\x66\x2e\x0f\x1f\x84\0\0\0\0\0"
#define LONG_NOP_LEA "\x48\x8d\x64\x24\x80"

enum { LONG_NOP_SIZE = 10, LONG_NOP_CALL_AT = 5, UPROBE_SYSTEM_CALL = 336 };
/* What the lea skips, and what the trampoline has pushed below its return address when it makes the system call. */
enum { RED_ZONE_SIZE = 128, UPROBE_TRAMPOLINE_PUSHES = 24 };
