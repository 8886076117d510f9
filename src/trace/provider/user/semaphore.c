/*
 * lld and mold can end the RELRO segment and start the data segment in one page of the file, which is then mapped
 * twice. The kernel raises a semaphore in the first of the two that is writable: the wrong one, until the loader has
 * relocated the module and made RELRO read-only. So for such a file, semaphores are used only in a process that is past
 * that point.
 */
#include "trace/provider/user/semaphore.h"

#include "system/process/proc_maps.h"

static bool holds(const struct mapped_file *mapped, uint64_t address)
{
	return mapped->start <= address && address < mapped->end;
}

bool semaphore_is_safe(struct process_sets *sets, pid_t pid, const struct module *module, uint64_t semaphore)
{
	uint64_t other, bias;
	if (!usdt_semaphore_double(module->elf, semaphore, sysconf(_SC_PAGESIZE), &other))
		return true;
	if (pid == EVERY_PROCESS || !process_sets_find_bias(sets, pid, module, &bias))
		return false;
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	error_free(proc_maps_read(pid, &maps));
	bool is_other_read_only = false, is_writable = false;
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);) {
		is_other_read_only |= holds(&mapped, bias + other) && !mapped.is_writable;
		is_writable |= holds(&mapped, bias + semaphore) && mapped.is_writable;
	}
	return is_other_read_only && is_writable;
}
