/*
 * From the system call outwards, the first known function decides. Only a library's own plumbing may come before it,
 * so that a home-made lock under a known function, as in a callback or a signal handler, stays unknown.
 *
 * The C library is mostly stripped, and functions such as pthread_join() end by jumping to one that has no name. So its
 * functions are known by their addresses, which include the targets of those jumps.
 */
#include "command/tool/locks/kinds.h"

#include <fnmatch.h>

#include "base/text.h"
#include "binary/object/instruction.h"
#include "stack/image.h"

struct known_function {
	const char *pattern;
	enum wait_kind kind;
};

/* By symbol. */
static const struct known_function c_functions[] = {
	{ "pthread_mutex_lock", WAIT_MUTEX },
	{ "pthread_mutex_timedlock", WAIT_MUTEX },
	{ "pthread_mutex_clocklock", WAIT_MUTEX },
	{ "pthread_rwlock_*[dr]lock", WAIT_RWLOCK },
	{ "__lll_lock_wait_private", WAIT_LIBC_LOCK },
	{ "pthread_cond_signal", WAIT_LIBC_LOCK },
	{ "pthread_cond_broadcast", WAIT_LIBC_LOCK },
	{ "pthread_cond_*wait", WAIT_CONDITION },
	{ "sem_wait", WAIT_SEMAPHORE },
	{ "sem_timedwait", WAIT_SEMAPHORE },
	{ "sem_clockwait", WAIT_SEMAPHORE },
	{ "pthread_barrier_wait", WAIT_BARRIER },
	{ "pthread_join", WAIT_JOIN },
	{ "pthread_*join_np", WAIT_JOIN },
	{ "pthread_once", WAIT_ONCE },
	{ "__cxa_guard_acquire", WAIT_ONCE },
};

/* By demangled name, less a leading '<'. Rust's modules below std::sys have moved from release to release. */
static const struct known_function named_functions[] = {
	{ "std::sys::*::Mutex*::lock_contended*", WAIT_RUST_MUTEX },
	{ "std::sys::*::RwLock*::read_contended*", WAIT_RUST_READ },
	{ "std::sys::*::RwLock*::write_contended*", WAIT_RUST_WRITE },
	{ "parking_lot_core::word_lock::WordLock*::lock_slow*", WAIT_PARKING_TABLE },
	/* tools/locks-parking.d has a probe on each of the next five. */
	{ "parking_lot::raw_mutex::RawMutex*::lock_slow*", WAIT_PARKING_MUTEX },
	{ "parking_lot::raw_rwlock::RawRwLock*::lock_*_slow*", WAIT_PARKING_RWLOCK },
	{ "parking_lot::raw_rwlock::RawRwLock*::wait_for_readers*", WAIT_PARKING_RWLOCK },
	{ "parking_lot::raw_rwlock::RawRwLock*::lock_common*", WAIT_PARKING_RWLOCK },
	{ "parking_lot::condvar::Condvar*::wait_until_internal*", WAIT_PARKING_CONDITION },
	{ "parking_lot::once::Once*::call_once_slow*", WAIT_ONCE },
	{ "std::sys::*::Condvar*::wait*", WAIT_CONDITION },
	{ "std::sys::*::Once*::call", WAIT_ONCE },
	{ "std::sys::*::Once*::call::<*", WAIT_ONCE },
	{ "std::sys::*::Once*::wait", WAIT_ONCE },
	{ "std::sys*::Parker*::park*", WAIT_PARKED },
	{ "std::thread::*park", WAIT_PARKED },
	{ "std::thread::*park_timeout", WAIT_PARKED },
	{ "std::__atomic_futex_unsigned_base::_M_futex_wait_until*", WAIT_FUTURE },
	/* These are also in the names of the templates that they call. */
	{ "*std::__atomic_semaphore::_M_*acquire*", WAIT_SEMAPHORE },
	{ "*std::latch::wait*", WAIT_BARRIER },
	{ "*std::__tree_barrier<*>::wait*", WAIT_BARRIER },
};

/* What lies between those and the system call. */
static const char *const plumbing[] = {
	"syscall",
	"std::sys::*futex*",
	"std::thread::local::LocalKey*",
	"core::ops::function::*",
	"core::result::Result*",
	"parking_lot_core::*",
	"*std::__detail::__platform_wait*",
	"*std::__detail::__waiter*",
	"*std::__atomic_wait_address*",
};

/* In a static program. */
static const char *const c_plumbing[] = { "__*", "do_futex_wait*", "futex_wait*", "sccp" };

const char *wait_kind_name(enum wait_kind kind)
{
	static const char *const names[] = {
		[WAIT_UNKNOWN] = "unclassified futex",
		[WAIT_MUTEX] = "pthread mutex",
		[WAIT_RWLOCK] = "pthread rwlock",
		[WAIT_LIBC_LOCK] = "libc lock",
		[WAIT_RUST_MUTEX] = "Rust Mutex",
		[WAIT_RUST_READ] = "Rust RwLock",
		[WAIT_RUST_WRITE] = "Rust RwLock",
		[WAIT_PARKING_MUTEX] = "parking_lot Mutex",
		[WAIT_PARKING_RWLOCK] = "parking_lot RwLock",
		[WAIT_PARKING_TABLE] = "parking_lot bucket",
		[WAIT_CONDITION] = "condition variable",
		[WAIT_GLIBC_CONDITION] = "condition variable",
		[WAIT_PARKING_CONDITION] = "condition variable",
		[WAIT_SEMAPHORE] = "semaphore",
		[WAIT_BARRIER] = "barrier",
		[WAIT_JOIN] = "join",
		[WAIT_PARKED] = "parked thread",
		[WAIT_FUTURE] = "future",
		[WAIT_ONCE] = "initialisation",
	};
	return names[kind];
}

void kinds_deinit(struct kinds *kinds)
{
	symbolizer_free(kinds->inlines);
	table_deinit(&kinds->by_stack);
	table_deinit(&kinds->files);
	table_deinit(&kinds->functions);
}

static enum wait_kind look_up(const struct known_function *functions, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (fnmatch(functions[i].pattern, name, 0) == 0)
			return functions[i].kind;
	}
	return WAIT_UNKNOWN;
}

static bool matches_any(const char *const *patterns, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	}
	return false;
}

struct function_place {
	const struct elf_file *file;
	uint64_t address;
};

static void note_jumps(struct kinds *kinds, struct elf_file *file, const struct function_symbol *function,
		       enum wait_kind kind)
{
	struct decoder decoder = { .machine = file->machine, .address = function->address };
	if (!elf_bytes_at(file, function->address, &decoder.code))
		return;
	for (struct instruction step;
	     decoder.address - function->address < function->size && decode_next(&decoder, &step);) {
		if (step.flow != FLOW_JUMP || step.target - function->address < function->size)
			continue;
		struct function_place place = { .file = file, .address = step.target };
		struct table_entry *entry = table_insert(&kinds->functions, &place, sizeof(place), NULL);
		entry->number = entry->number ?: kind;
	}
}

enum libc_share { LIBC_NONE, LIBC_LINKED_IN, LIBC_WHOLE };

static const struct function_symbol *find_function(const struct function_list *functions, const char *name)
{
	VEC_FOR (function, functions) {
		if (text_equal(function->name, name))
			return function;
	}
	return NULL;
}

/* Notes where the file has the known C functions. */
static enum libc_share search_file(struct kinds *kinds, struct elf_file *file)
{
	bool is_new;
	struct table_entry *entry = table_insert(&kinds->files, &file, sizeof(file), &is_new);
	if (!is_new)
		return entry->number;
	const struct function_list *functions = symbolizer_functions(kinds->names, file);
	bool is_old_glibc = text_starts_with(file->name, "libpthread");
	bool is_glibc = find_function(functions, "__lll_lock_wait_private") || is_old_glibc;
	VEC_FOR (function, functions) {
		enum wait_kind kind = look_up(c_functions, ARRAY_LEN(c_functions), function->name);
		if (!kind)
			continue;
		if (kind == WAIT_CONDITION && is_glibc)
			kind = WAIT_GLIBC_CONDITION;
		struct function_place place = { .file = file, .address = function->address };
		table_insert(&kinds->functions, &place, sizeof(place), NULL)->number = kind;
		if (kind != WAIT_LIBC_LOCK)
			note_jumps(kinds, file, function, kind);
	}
	const struct function_symbol *start = find_function(functions, "__libc_start_main");
	if (start)
		entry->number = elf_exports_address(file, start->address) ? LIBC_WHOLE : LIBC_LINKED_IN;
	else if (is_old_glibc)
		entry->number = LIBC_WHOLE;
	return entry->number;
}

/* Returns whether the search goes on to the caller. */
static bool examine_name(const char *name, enum wait_kind *out)
{
	name += *name == '<';
	*out = look_up(named_functions, ARRAY_LEN(named_functions), name);
	return !*out && matches_any(plumbing, ARRAY_LEN(plumbing), name);
}

static bool is_in_section(const struct elf_file *file, const char *name, uint64_t address)
{
	const struct elf_section *section = elf_find_section(file, name);
	return section && address - section->address < section->size;
}

static bool is_programs_variable(struct kinds *kinds, struct elf_file *file, uint64_t address)
{
	static const char *const libraries[] = { "parking_lot*", "std::*", "core::*", "_*" };
	if (!is_in_section(file, ".data", address) && !is_in_section(file, ".bss", address))
		return false;
	uint64_t offset;
	const char *name = symbolizer_object(kinds->names, file, address, &offset);
	return name && !matches_any(libraries, ARRAY_LEN(libraries), name);
}

/*
 * With LTO, a function of parking_lot that is only ever given one static lock loses that argument, and names the
 * variable itself.
 */
static bool has_lock_built_in(struct kinds *kinds, struct elf_file *file, uint64_t address)
{
	VEC_FOR (function, symbolizer_functions(kinds->names, file)) {
		struct decoder decoder = { .machine = file->machine, .address = address };
		if (function->address != address || !elf_bytes_at(file, address, &decoder.code))
			continue;
		for (struct instruction step;
		     decoder.address - address < function->size && decode_next(&decoder, &step);) {
			if (step.reference && is_programs_variable(kinds, file, step.reference))
				return true;
		}
	}
	return false;
}

static bool examine_frame(struct kinds *kinds, const struct stack_frame *frame, struct stack_kind *out)
{
	struct elf_file *file = frame->image->elf;
	uint64_t offset = frame->place - frame->is_return, address;
	if (!file || !elf_offset_to_address(file, offset, &address))
		return false;
	enum libc_share libc = search_file(kinds, file);
	const struct code_name *code = symbolizer_name(kinds->names, file, offset);
	struct function_place place = { .file = file, .address = address - code->offset };
	const struct table_entry *known = table_find(&kinds->functions, &place, sizeof(place));
	if (known) {
		out->kind = known->number;
		return false;
	}
	if (libc == LIBC_WHOLE ||
	    (libc == LIBC_LINKED_IN && matches_any(c_plumbing, ARRAY_LEN(c_plumbing), code->function)))
		return true;
	if (examine_name(code->function, &out->kind))
		return true;
	if (out->kind == WAIT_PARKING_MUTEX || out->kind == WAIT_PARKING_RWLOCK || out->kind == WAIT_PARKING_CONDITION)
		out->has_argument = !has_lock_built_in(kinds, file, place.address);
	if (out->kind)
		return false;

	/* This function is the program's own. It may still have a known one inlined. */
	code = symbolizer_name(kinds->inlines, file, offset);
	for (size_t i = code->frame_count - 1; i > 0 && examine_name(code->frames[i].function, &out->kind);)
		i--;
	return false;
}

struct stack_kind kind_of_stack(struct kinds *kinds, const struct stack *stack)
{
	enum { HAS_ARGUMENT = 1 << 8 };
	bool is_new;
	struct table_entry *entry = table_insert(&kinds->by_stack, &stack, sizeof(stack), &is_new);
	if (!is_new)
		return (struct stack_kind){ .kind = entry->number % HAS_ARGUMENT,
					    .has_argument = entry->number & HAS_ARGUMENT };
	if (!kinds->inlines)
		kinds->inlines =
			symbolizer_new(&(struct symbolizer_options){ .inlines = true, .downloads = DOWNLOAD_NOTHING });
	struct stack_kind found = { 0 };
	while (stack->count && examine_frame(kinds, &stack->frame, &found))
		stack = stack->caller;
	entry->number = found.kind | (found.has_argument ? HAS_ARGUMENT : 0);
	return found;
}
