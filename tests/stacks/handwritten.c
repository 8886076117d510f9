/*
 * Two functions that realign the stack and call their argument, described as OpenSSL's and the loader's assembly is.
 * An entry point that says only after its first instruction that it has no caller, as one with endbr64 does.
 * And an endless loop with no description, which is entered past the part that changes a saved register.
 */

#define FUNCTION(name, body)                                                                                           \
	__asm__(".text\n.globl " name "\n.type " name ", %function\n" name ":\n.cfi_startproc\n" body                  \
		".cfi_endproc\n.size " name ", . - " name "\n")

#define BARE_FUNCTION(name, body)                                                                                      \
	__asm__(".text\n.globl " name "\n.type " name ", %function\n" name ":\n" body ".size " name ", . - " name "\n")

#ifdef __x86_64__

BARE_FUNCTION("rejoins", "push %rbp\n"
			 "push %rbx\n"
			 "push %rax\n"
			 "mov %rdi, %rbx\n"
			 "jmp 2f\n"
			 "1: xor %ebp, %ebp\n"
			 "call *%rbx\n"
			 "2: mov $1000000, %eax\n"
			 "3: dec %eax\n"
			 "jnz 3b\n"
			 "jmp 1b\n");

FUNCTION("stored_cfa", "mov %rsp, %rax\n"
		       ".cfi_def_cfa_register %rax\n"
		       "sub $200, %rsp\n"
		       "and $-64, %rsp\n"
		       "mov %rax, 24(%rsp)\n"
		       ".cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8\n" /* CFA = *(rsp + 24) + 8 */
		       "call *%rdi\n"
		       "mov 24(%rsp), %rsp\n"
		       ".cfi_def_cfa %rsp, 8\n"
		       "ret\n");

FUNCTION("register_cfa", "push %rbx\n"
			 ".cfi_def_cfa_offset 16\n"
			 ".cfi_offset %rbx, -16\n"
			 "mov %rsp, %rbx\n"
			 ".cfi_escape 0x0f, 6, 0x73, 0, 0x38, 0x32, 0x1e, 0x22\n" /* CFA = rbx + 8 * 2 */
			 "and $-64, %rsp\n"
			 "call *%rdi\n"
			 "mov %rbx, %rsp\n"
			 ".cfi_def_cfa %rsp, 16\n"
			 "pop %rbx\n"
			 ".cfi_def_cfa_offset 8\n"
			 "ret\n");

FUNCTION("early_start", "nop\n.cfi_undefined %rip\njmp _start\n");

#else

BARE_FUNCTION("rejoins", "stp x19, x30, [sp, #-16]!\n"
			 "mov x19, x0\n"
			 "b 2f\n"
			 "1: blr x19\n"
			 "2: mov x0, #0x100000\n"
			 "3: subs x0, x0, #1\n"
			 "b.ne 3b\n"
			 "b 1b\n");

FUNCTION("stored_cfa", "stp x29, x30, [sp, #-16]!\n"
		       ".cfi_def_cfa_offset 16\n"
		       ".cfi_offset x29, -16\n"
		       ".cfi_offset x30, -8\n"
		       "mov x9, sp\n"
		       ".cfi_def_cfa_register x9\n"
		       "sub x10, sp, #200\n"
		       "and sp, x10, #-64\n"
		       "str x9, [sp, #24]\n"
		       ".cfi_escape 0x0f, 5, 0x8f, 24, 0x06, 0x23, 16\n" /* CFA = *(sp + 24) + 16 */
		       "blr x0\n"
		       "ldr x9, [sp, #24]\n"
		       "mov sp, x9\n"
		       ".cfi_def_cfa sp, 16\n"
		       "ldp x29, x30, [sp], #16\n"
		       ".cfi_def_cfa_offset 0\n"
		       ".cfi_restore x29\n"
		       ".cfi_restore x30\n"
		       "ret\n");

FUNCTION("register_cfa", "stp x19, x30, [sp, #-16]!\n"
			 ".cfi_def_cfa_offset 16\n"
			 ".cfi_offset x19, -16\n"
			 ".cfi_offset x30, -8\n"
			 "mov x19, sp\n"
			 ".cfi_escape 0x0f, 6, 0x83, 0, 0x38, 0x32, 0x1e, 0x22\n" /* CFA = x19 + 8 * 2 */
			 "and sp, x19, #-64\n"
			 "blr x0\n"
			 "mov sp, x19\n"
			 ".cfi_def_cfa sp, 16\n"
			 "ldp x19, x30, [sp], #16\n"
			 ".cfi_def_cfa_offset 0\n"
			 ".cfi_restore x19\n"
			 ".cfi_restore x30\n"
			 "ret\n");

FUNCTION("early_start", "nop\n.cfi_undefined x30\nb _start\n");

#endif
