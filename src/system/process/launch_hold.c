/*
 * Running a new program until its libraries are mapped, and no further.
 *
 * glibc's loader calls _dl_debug_state() for debuggers, once before it maps the libraries and once after it has
 * relocated them, just before their constructors run. A breakpoint there finds the moment. musl runs constructors from
 * the program's own start-up code, so with it and with any unknown loader the breakpoint goes on the entry point.
 * A static program is ready as soon as it is exec'd.
 *
 * A breakpoint is fatal without its tracer, so for as long as there is one the program is set to die with us.
 */
#include "system/process/launch_steps.h"

#include <errno.h>
#include <link.h>
#include <signal.h>
#include <sys/syscall.h>

#include "binary/object/elf.h"
#include "system/process/proc.h"
#include "system/process/tracee.h"

#if defined(__x86_64__)
#define PROGRAM_COUNTER rip
static const uint8_t trap_instruction[] = { 0xcc };
enum { PC_AFTER_TRAP = sizeof(trap_instruction) };
#elif defined(__aarch64__)
#define PROGRAM_COUNTER pc
static const uint8_t trap_instruction[] = { 0x00, 0x00, 0x20, 0xd4 };
enum { PC_AFTER_TRAP = 0 };
#endif

struct rendezvous {
	uint64_t breakpoint; /* 0 if the program is ready as it is. */
	uint64_t state;	     /* The address of _r_debug.r_state, or 0 if the first hit is the one. */
};

static struct error *ended_early(struct gated_child *child, const struct tracee_stop *stop)
{
	TRY(gated_exec_result(child));
	if (stop->signal)
		return error_new("%s died before it could start: %s", child->path, strsignal(stop->signal));
	return error_new("%s exited with status %d before it could start", child->path, stop->exit_code);
}

/* Waits for a SIGTRAP or an exec, and passes every other stop on with `request`. */
static struct error *wait_for(struct gated_child *child, enum stop_kind kind, int request)
{
	struct tracee_stop stop = { 0 };
	while (tracee_wait(child->process.pid, true, &stop) && stop.kind != STOP_ENDED) {
		if (stop.kind == kind && stop.signal == SIGTRAP)
			return NULL;
		tracee_resume(&stop, request);
	}
	return ended_early(child, &stop);
}

static struct error *run_to_trap(struct gated_child *child, int request)
{
	ptrace(request, child->process.pid, 0, 0L);
	return wait_for(child, STOP_SIGNAL, request);
}

static bool find_debugger_hook(const struct elf_file *loader, uint64_t bias, struct rendezvous *out)
{
	struct elf_symbol hook;
	struct elf_symbol debug;
	if (!elf_find_symbol(loader, "_dl_debug_state", &hook) || !elf_find_symbol(loader, "_r_debug", &debug))
		return false;
	*out = (struct rendezvous){ bias + hook.address, bias + debug.address + offsetof(struct r_debug, r_state) };
	return true;
}

/* A file that cannot be read is left NULL, unless that is for want of a descriptor. */
static struct error *open_if_readable(const char *path, struct elf_file **out)
{
	struct error *error = elf_file_open(path, out);
	if (error && error->code != EMFILE)
		error_free(TAKE(error));
	return error;
}

static struct error *find_rendezvous(pid_t pid, struct rendezvous *out)
{
	*out = (struct rendezvous){ 0 };
	const uint64_t entry = auxiliary_value(pid, AT_ENTRY), loader_bias = auxiliary_value(pid, AT_BASE);
	AUTO_FREE char *program_path = xasprintf("/proc/%d/exe", pid);
	AUTO_ELF struct elf_file *program = NULL;
	AUTO_ELF struct elf_file *loader = NULL;
	TRY(open_if_readable(program_path, &program));
	if (!program || !program->is_64_bit || entry == 0)
		return NULL;

	uint64_t name;
	if (program->interpreter) {
		TRY(open_if_readable(program->interpreter, &loader));
		if (!loader || !find_debugger_hook(loader, loader_bias, out))
			out->breakpoint = entry;
	} else if (elf_dynamic_value(program, DT_SONAME, &name)) {
		/* The loader itself is the command, as in `ld.so ./program`. */
		find_debugger_hook(program, entry - program->entry, out);
	}
	return NULL;
}

/* Runs to `address`, and leaves no trace of the breakpoint. */
static struct error *run_to_address(struct gated_child *child, uint64_t address)
{
	errno = 0;
	long original = ptrace(PTRACE_PEEKTEXT, child->process.pid, address, 0L);
	long patched = original;
	memcpy(&patched, trap_instruction, sizeof(trap_instruction));
	if (errno || ptrace(PTRACE_POKETEXT, child->process.pid, address, patched) < 0)
		return error_errno(errno, "cannot set a breakpoint in %s", child->path);

	TRY(run_to_trap(child, PTRACE_CONT));
	struct user_regs_struct registers;
	if (!tracee_get_registers(child->process.pid, &registers) ||
	    registers.PROGRAM_COUNTER != address + PC_AFTER_TRAP)
		return error_new("%s hit a trap of its own before it could start", child->path);
	registers.PROGRAM_COUNTER = address;
	if (ptrace(PTRACE_POKETEXT, child->process.pid, address, original) < 0 ||
	    !tracee_set_registers(child->process.pid, &registers))
		return error_errno(errno, "cannot remove the breakpoint from %s", child->path);
	return NULL;
}

static struct error *run_to_rendezvous(struct gated_child *child)
{
	struct rendezvous rendezvous;
	TRY(find_rendezvous(child->process.pid, &rendezvous));
	/* The state also reads as consistent while an LD_AUDIT library is loaded, before the real work begins. */
	for (bool has_begun = false; rendezvous.breakpoint;) {
		TRY(run_to_address(child, rendezvous.breakpoint));
		if (!rendezvous.state)
			break;
		int state = (int)ptrace(PTRACE_PEEKDATA, child->process.pid, rendezvous.state, 0L);
		if (has_begun && state == RT_CONSISTENT)
			break;
		has_begun |= state == RT_ADD;
		TRY(run_to_trap(child, PTRACE_SINGLESTEP));
	}
	return NULL;
}

struct error *hold_child(struct gated_child *child)
{
	TRY(tracee_seize(child->process.pid, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXEC));
	gated_open_gate(child);
	TRY(wait_for(child, STOP_EXEC, PTRACE_CONT));
	return run_to_rendezvous(child);
}

/* The kernel stops for a tracer before it fires the call's tracepoint, so probes that come later still see it all. */
struct error *hold_child_at_exec(struct gated_child *child)
{
	const pid_t pid = child->process.pid;
	TRY(tracee_seize(pid, PTRACE_O_EXITKILL));
	ptrace(PTRACE_INTERRUPT, pid, 0, 0L);
	gated_open_gate(child);
	struct tracee_stop stop = { 0 };
	while (tracee_wait(pid, true, &stop) && stop.kind != STOP_ENDED) {
		struct __ptrace_syscall_info call;
		if (stop.kind == STOP_SYSCALL && ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call) > 0 &&
		    call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_execve)
			return NULL;
		tracee_resume(&stop, PTRACE_SYSCALL);
	}
	return ended_early(child, &stop);
}
