/*
 * The C libraries have no names for some of their forks and execs, and a static program may have none at all. So the
 * calls are found in the code: a system call instruction, shortly after one that loads the call's number. The kernel
 * cannot step a system call, so the trap goes on the instruction before it.
 */
#include "trace/provider/user/traps.h"

#include <sys/syscall.h>

#include "base/text.h"
#include "trace/provider/user/body.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/functions.h"

enum { LONGEST_SET_UP = 64, LONGEST_OFFSET_TEST = 4, MOST_SYMBOLS = 1 << 22 };

static const struct call {
	uint32_t number;
	enum hold_kind kind;
} calls[] = {
	{ SYS_execve, HOLD_EXEC }, { SYS_execveat, HOLD_EXEC }, { SYS_clone, HOLD_CLONE }, { SYS_clone3, HOLD_CLONE3 },
#ifdef SYS_fork
	{ SYS_fork, HOLD_FORK },   { SYS_vfork, HOLD_FORK },
#endif
};

#ifdef __x86_64__
static const uint8_t system_call[] = { 0x0f, 0x05 };

/* `mov $NUMBER, %eax`, or musl's `xor %eax, %eax; mov $NUMBER, %al`. */
static bool loads_number(struct reader code, uint32_t number)
{
	const uint8_t whole[] = { 0xb8, number, number >> 8, 0, 0 }, low[] = { 0x31, 0xc0, 0xb0, number };
	return memmem(code.at, reader_left(&code), whole, sizeof(whole)) ||
	       (number <= UINT8_MAX && memmem(code.at, reader_left(&code), low, sizeof(low)));
}
#else
static const uint8_t system_call[] = { 0x01, 0x00, 0x00, 0xd4 };

/* `mov x8, #NUMBER`. */
static bool loads_number(struct reader code, uint32_t number)
{
	const uint32_t instruction = 0xd2800008 | number << 5;
	return memmem(code.at, reader_left(&code), &instruction, sizeof(instruction));
}
#endif

static void add_trap(const struct module *module, uint64_t address, enum hold_kind kind, struct arena *arena,
		     struct trap_list *out)
{
	struct trap trap = { .kind = kind };
	if (elf_address_to_offset(module->elf, address, &trap.offset))
		ARENA_PUSH(arena, out, trap);
}

static void add_calls(struct module *module, const struct elf_segment *segment, struct arena *arena,
		      struct trap_list *out)
{
	struct reader code;
	if (segment->type != PT_LOAD || !(segment->flags & PF_X) || !elf_segment_bytes(module->elf, segment, &code))
		return;
	const uint8_t *start = code.at, *end = start + reader_left(&code);
	for (const uint8_t *from = start, *at; (at = memmem(from, end - from, system_call, sizeof(system_call)));
	     from = at + sizeof(system_call)) {
		size_t size = MIN(at - from, LONGEST_SET_UP);
		for (const struct call *call = calls; call < calls + ARRAY_LEN(calls); call++) {
			uint64_t before;
			if (loads_number(reader_of(at - size, size), call->number) &&
			    confirm_previous(module, segment->address + (at - start), &before)) {
				add_trap(module, before, call->kind, arena, out);
				break;
			}
		}
	}
}

static void add_go_function(struct module *module, const char *name, enum hold_kind kind, struct arena *arena,
			    struct trap_list *out)
{
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_functions(module, name, &functions);
	/* A wrapper of the same name leads to the one in assembly. */
	VEC_FOR (function, &functions) {
		if (!confirm_start(module, (*function)->address, (*function)->size))
			add_trap(module, (*function)->address, kind, arena, out);
	}
}

/* The loader, the C library, or a static program: all others make their system calls through one of these. */
static bool needs_no_library(const struct module *module)
{
	AUTO_VEC struct string_list needed = { 0 };
	elf_dynamic_strings(module->elf, DT_NEEDED, &needed);
	return !needed.count || (needed.count == 1 && text_starts_with(needed.items[0], "ld-"));
}

static void find_for_late_code(struct module *module, struct arena *arena, struct trap_list *out)
{
	if (module->is_go) {
		add_go_function(module, "syscall.rawVforkSyscall*", HOLD_SPAWN, arena, out);
		add_go_function(module, "syscall.runtime_BeforeExec", HOLD_EXEC, arena, out);
	}
	if (!needs_no_library(module))
		return;
	/* The loaders of glibc and musl call this for debuggers, before the constructors of what they have mapped. */
	struct elf_symbol hook;
	if (elf_find_symbol(module->elf, "_dl_debug_state", &hook) && !confirm_start(module, hook.address, hook.size))
		add_trap(module, hook.address, HOLD_LOAD, arena, out);
	VEC_FOR (segment, &module->elf->segments)
		add_calls(module, segment, arena, out);
}

/*
 * glibc's mmap() begins by testing its offset, and leaves the address and the size where they are. The kernel emulates
 * the jump that follows, at a tenth of the cost of stepping an instruction.
 */
static const struct instruction *cheapest_in_mmap(const struct body *body)
{
	for (size_t i = 0; i < MIN(body->instructions.count, LONGEST_OFFSET_TEST); i++) {
		const struct instruction *at = &body->instructions.items[i];
		if (at->is_call || at->refusal)
			break;
		if (at->flow != FLOW_ONWARD)
			return at;
	}
	return body->instructions.items;
}

static void add_move(struct module *module, const char *name, enum hold_kind kind, struct arena *arena,
		     struct trap_list *out)
{
	struct elf_symbol symbol;
	if (!elf_find_symbol(module->elf, name, &symbol))
		return;
	AUTO(body_deinit) struct body body;
	body_read(module, symbol.address, symbol.size, &body);
	if (body.instructions.count)
		add_trap(module, kind == HOLD_MMAP ? cheapest_in_mmap(&body)->address : symbol.address, kind, arena,
			 out);
}

static void find_for_moves(struct module *module, struct arena *arena, struct trap_list *out)
{
	/* glibc's loader has an mmap() of its own. */
	if (module->is_go || !needs_no_library(module) || module_matches(module, "ld-linux*"))
		return;
	add_move(module, "mmap", HOLD_MMAP, arena, out);
	add_move(module, "mremap", HOLD_MREMAP, arena, out);
}

static void find_for_thread_execs(struct module *module, struct arena *arena, struct trap_list *out)
{
	/* glibc's loader execs only at the start, when there is one thread. */
	if (module_matches(module, "ld-linux*"))
		return;
	struct trap_list all = { 0 };
	find_for_late_code(module, arena, &all);
	VEC_FOR (trap, &all) {
		if (trap->kind == HOLD_EXEC)
			ARENA_PUSH(arena, out, { .offset = trap->offset, .kind = HOLD_THREAD_EXEC });
	}
}

void traps_find(struct module *module, enum trap_group group, struct arena *arena, struct trap_list *out)
{
	if (group == TRAPS_FOR_LATE_CODE)
		find_for_late_code(module, arena, out);
	else if (group == TRAPS_FOR_MOVES)
		find_for_moves(module, arena, out);
	else
		find_for_thread_execs(module, arena, out);
}

bool traps_are_needed(const struct module *module, enum trap_group guard)
{
	static const char *const movers[] = { "mmap", "mmap64", "mremap", "dlopen", "dlsym", NULL };
	static const char *const execs[] = { "execl",	"execle",   "execlp",  "execv",	 "execve", "execvp",
					     "execvpe", "execveat", "fexecve", "dlopen", NULL };
	if (module->is_go && guard == TRAPS_FOR_THREAD_EXECS)
		return true;
	if (needs_no_library(module))
		return module->is_executable && !module->is_go;
	const struct elf_section *symbols = elf_find_section(module->elf, ".dynsym");
	if (!symbols)
		return true;
	for (uint64_t index = 0; index < MIN(symbols->size / sizeof(Elf64_Sym), MOST_SYMBOLS); index++) {
		struct elf_symbol symbol;
		if (!elf_dynamic_symbol(module->elf, index, &symbol) || symbol.section != SHN_UNDEF)
			continue;
		for (const char *const *name = guard == TRAPS_FOR_MOVES ? movers : execs; *name; name++) {
			if (text_equal(symbol.name, *name))
				return true;
		}
	}
	return false;
}
