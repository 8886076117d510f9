#include "system/process/copied_code.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "abi/long_nop.h"
#include "system/process/proc_maps.h"
#include "system/process/tracee.h"
#include "system/process/tracee_call.h"

/* No page is smaller. */
enum { BLOCK_SIZE = 4096 };

#ifdef __x86_64__
static const uint8_t breakpoint[] = { 0xcc };
#define PC rip
enum { PC_PAST_BREAKPOINT = sizeof(breakpoint) };
#else
static const uint8_t breakpoint[] = { 0xa0, 0x00, 0x20, 0xd4 };
#define PC pc
enum { PC_PAST_BREAKPOINT = 0 };
#endif

static int open_regular(const char *path, int access)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, access | O_CLOEXEC) : -1;
}

/* map_files leads even to a deleted file, but only for root. */
static int open_mapped(const struct mapped_file *mapped, int access)
{
	AUTO_FREE char *link =
		xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->pid, mapped->start, mapped->end);
	AUTO_FREE char *path = xasprintf("/proc/%d/root%s", mapped->pid, mapped->path);
	int file = open_regular(link, access);
	return file >= 0 || access != O_RDONLY ? file : open_regular(path, access);
}

static void add_span(const struct mapped_file *mapped, uint64_t start, uint64_t end, struct code_spans *out)
{
	int file = start < end && mapped->inode && !mapped->is_shared ? open_mapped(mapped, O_RDONLY) : -1;
	if (file >= 0)
		VEC_PUSH(out, { .tid = mapped->pid,
				.start = start,
				.end = end,
				.offset = mapped->offset + (start - mapped->start),
				.file = file,
				.mapped_inode = mapped->inode,
				.checked_end = start });
}

void code_spans_find(pid_t tid, uint64_t start, uint64_t end, struct code_spans *out)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	error_free(proc_maps_read(tid, &maps)); /* A process that has gone has no code. */
	struct mapped_file previous = { 0 };
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped); previous = mapped) {
		if (previous.end == start && previous.inode == mapped.inode)
			add_span(&previous, start, MIN(end, mapped.start), out);
		else if (previous.end <= start && mapped.start == end && mapped.offset >= end - start)
			add_span(&mapped, start, end, out);
		if (mapped.is_executable)
			add_span(&mapped, MAX(start, mapped.start), MIN(end, mapped.end), out);
	}
}

void code_span_deinit(struct code_span *span)
{
	close(span->file);
}

static bool find_mapping(struct proc_maps *maps, pid_t tid, uint64_t address, struct mapped_file *out)
{
	error_free(proc_maps_read(tid, maps)); /* Then there is none to find. */
	while (proc_maps_next(maps, out)) {
		if (address >= out->start && address < out->end)
			return true;
	}
	return false;
}

bool code_span_is_replaced(const struct code_span *span)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	struct mapped_file mapped;
	return find_mapping(&maps, span->tid, span->start, &mapped) && mapped.inode != span->mapped_inode;
}

static int open_memory(const struct code_span *span)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", span->tid);
	return open(path, O_RDWR | O_CLOEXEC);
}

/* The kernel forces no write into a shared mapping that is read-only, and hugetlbfs has no write(). */
static bool write_shared(pid_t tid, uint64_t address, const uint8_t *bytes, size_t size)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	struct mapped_file mapped;
	if (!find_mapping(&maps, tid, address, &mapped) || !mapped.is_shared)
		return false;
	AUTO_CLOSE int file = open_mapped(&mapped, O_RDWR);
	if (file < 0)
		return false;
	const size_t length = mapped.end - mapped.start;
	char *view = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)mapped.offset);
	if (view == MAP_FAILED)
		return false;
	char *place = memcpy(view + (address - mapped.start), bytes, size);
	__builtin___clear_cache(place, place + size);
	munmap(view, length);
	return true;
}

/* Whether the kernel has optimised it, or was in the middle of that or of undoing it when the copy was made. */
static bool is_probed_long_nop(UNUSED const uint8_t *copy, UNUSED const uint8_t *original, UNUSED size_t size)
{
#ifdef __x86_64__
	if (size < LONG_NOP_SIZE || memcmp(original, LONG_NOP, LONG_NOP_CALL_AT) != 0)
		return false;
	for (size_t i = 0; i < LONG_NOP_CALL_AT; i++) {
		if (copy[i] != original[i] && copy[i] != (uint8_t)LONG_NOP_LEA[i] && copy[i] != *breakpoint)
			return false;
	}
	return memcmp(copy, original, LONG_NOP_SIZE) != 0;
#else
	return false;
#endif
}

/*
 * Changes `copy`, and returns whether it had breakpoints. An optimised nop is undone as the kernel would, since another
 * thread may be about to run its call. Bytes that are mostly different are other code.
 */
static bool take_out_breakpoints(uint8_t *copy, const uint8_t *original)
{
	const size_t unit = sizeof(breakpoint);
	size_t taken = 0, same = 0, different = 0;
	for (size_t i = 0; i < BLOCK_SIZE; i += unit) {
		if (is_probed_long_nop(copy + i, original + i, BLOCK_SIZE - i)) {
			taken += memcmp(copy + i, original + i, LONG_NOP_CALL_AT) != 0;
			memcpy(copy + i, original + i, LONG_NOP_CALL_AT);
			i += LONG_NOP_SIZE - unit;
		} else if (memcmp(copy + i, original + i, unit) == 0) {
			same += original[i + unit - 1] != 0;
		} else if (memcmp(copy + i, breakpoint, unit) == 0) {
			memcpy(copy + i, original + i, unit);
			taken++;
		} else {
			different++;
		}
	}
	return taken && different <= same / 2;
}

/* False if nothing has been put there yet. */
static bool repair_block(struct code_span *span, int memory, uint64_t address, uint64_t distance)
{
	static const uint8_t zeros[BLOCK_SIZE];
	uint8_t original[BLOCK_SIZE] = { 0 }, copy[BLOCK_SIZE];
	const uint64_t place = address + distance;
	if (pread(span->file, original, BLOCK_SIZE, (off_t)(span->offset + (address - span->start))) <= 0)
		return true;
	if (pread(memory, copy, BLOCK_SIZE, (off_t)place) != BLOCK_SIZE)
		return false;
	if (memcmp(copy, original, BLOCK_SIZE) == 0)
		return true;
	if (take_out_breakpoints(copy, original) && pwrite(memory, copy, BLOCK_SIZE, (off_t)place) != BLOCK_SIZE &&
	    !write_shared(span->tid, place, copy, BLOCK_SIZE))
		span->refusal = errno;
	return memcmp(copy, zeros, BLOCK_SIZE) != 0;
}

bool code_span_repair_filled(struct code_span *span)
{
	AUTO_CLOSE int memory = open_memory(span);
	if (memory < 0)
		span->refusal = errno;
	while (span->checked_end < span->end && repair_block(span, memory, span->checked_end, 0))
		span->checked_end += BLOCK_SIZE;
	return span->checked_end >= span->end || memory < 0;
}

void code_span_repair(struct code_span *span, uint64_t distance)
{
	AUTO_CLOSE int memory = open_memory(span);
	for (uint64_t address = span->checked_end; address < span->end; address += BLOCK_SIZE)
		repair_block(span, memory, address, distance);
}

static bool protect(const struct mapped_file *mapped, int protection)
{
	const uint64_t arguments[] = { mapped->start, mapped->end - mapped->start, protection };
	return tracee_call(mapped->pid, SYS_mprotect, arguments);
}

/* Linux 6.1 and 6.12 force no write into private hugetlb pages. Other threads may be running the code. */
void code_span_repair_unprotected(struct code_span *span)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	struct mapped_file mapped;
	if (!find_mapping(&maps, span->tid, span->start, &mapped) || mapped.is_writable || !mapped.is_executable ||
	    !protect(&mapped, PROT_READ | PROT_WRITE | PROT_EXEC))
		return;
	span->refusal = 0;
	span->checked_end = span->start;
	code_span_repair(span, 0);
	protect(&mapped, PROT_READ | PROT_EXEC);
}

static bool has_breakpoint(int memory, uint64_t address)
{
	uint8_t bytes[sizeof(breakpoint)];
	return pread(memory, bytes, sizeof(bytes), (off_t)address) == sizeof(bytes) &&
	       memcmp(bytes, breakpoint, sizeof(bytes)) == 0;
}

bool code_span_undo_trap(struct code_span *span)
{
	AUTO_CLOSE int memory = open_memory(span);
	struct user_regs_struct registers;
	if (!tracee_get_registers(span->tid, &registers))
		return false;
	const uint64_t address = registers.PC -= PC_PAST_BREAKPOINT;
	if (address < span->start || address >= span->end || !has_breakpoint(memory, address))
		return false;
	repair_block(span, memory, address - address % BLOCK_SIZE, 0);
	return !has_breakpoint(memory, address) && tracee_set_registers(span->tid, &registers);
}
