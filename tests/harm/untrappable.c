/* A program with no libraries, whose hook for debuggers starts with an instruction that the kernel will not probe. */
#ifdef __x86_64__
#define PRIVILEGED "cli"
#define EXIT "mov $231, %eax; xor %edi, %edi; syscall"
#else
#define PRIVILEGED "eret"
#define EXIT "mov x8, 94; mov x0, 0; svc 0"
#endif

#define FUNCTION(name, code)                                                                                           \
	__asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": .cfi_startproc; " code                \
		"; ret; .cfi_endproc; .size " #name ", . - " #name)

FUNCTION(_dl_debug_state, PRIVILEGED);
FUNCTION(_start, EXIT);
