/*
 * A resolver's choice depends on the processor and on the environment of the process, which may not have started yet.
 * But the resolver's code names every candidate, and only the chosen one is ever called, so probing them all comes to
 * nearly the same. Not quite, since a fast variant may hand hard cases to a plain one. So where there is one process
 * and it has already made its choice, that is read from its offset table.
 */
#include "trace/provider/user/ifunc.h"

#include <sys/uio.h>

#include "base/text.h"
#include "trace/provider/user/body.h"

static bool has_address(const struct address_list *list, uint64_t address)
{
	VEC_FOR (other, list) {
		if (*other == address)
			return true;
	}
	return false;
}

static bool starts_function(struct module *module, uint64_t address)
{
	const struct function_symbol *named = module_function_at(module, address);
	struct code_range range;
	return (named && named->address == address) ||
	       (module_frame_range(module, address, &range) && range.start == address);
}

static bool names_vdso_function(const struct module *module, uint64_t address)
{
	struct reader bytes;
	const char *text;
	return elf_bytes_at(module->elf, address, &bytes) && read_string(&bytes, &text) &&
	       (text_starts_with(text, "__vdso_") || text_starts_with(text, "__kernel_"));
}

static const char *find_candidates(struct module *module, const struct function_symbol *function,
				   struct address_list *out)
{
	AUTO(body_deinit) struct body resolver;
	body_read(module, function->address, function->size, &resolver);
	if (!resolver.instructions.count)
		return resolver.doubt;
	VEC_FOR (instruction, &resolver.instructions) {
		uint64_t address = instruction->reference;
		if (!address || instruction->reads_reference)
			continue;
		if (!starts_function(module, address)) {
			if (names_vdso_function(module, address))
				return "it runs in the vDSO, which cannot be probed";
		} else if (!has_address(out, address)) {
			VEC_PUSH(out, address);
		}
	}
	return NULL;
}

/* Where the loader stores the resolver's answer, if the module calls the function itself. */
static bool find_slot(struct module *module, uint64_t resolver, uint64_t *slot)
{
	const uint32_t wanted = module->elf->machine == EM_X86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE;
	VEC_FOR (section, &module->elf->sections) {
		struct reader entries;
		if (section->type != SHT_RELA || !elf_section_bytes(module->elf, section, &entries))
			continue;
		for (Elf64_Rela entry; read_bytes(&entries, sizeof(entry), &entry);) {
			*slot = entry.r_offset;
			if (ELF64_R_TYPE(entry.r_info) == wanted && (uint64_t)entry.r_addend == resolver)
				return true;
		}
	}
	return false;
}

static bool read_choice(struct process_set *set, struct module *module, uint64_t resolver, uint64_t *choice)
{
	uint64_t slot, bias;
	if (!process_set_is_one_process(set) || !find_slot(module, resolver, &slot) ||
	    !process_sets_find_bias(set->all, set->pid, module, &bias))
		return false;
	struct iovec here = { choice, sizeof(*choice) }, there = { (void *)(slot + bias), sizeof(*choice) };
	if (process_vm_readv(set->pid, &here, 1, &there, 1, 0) != sizeof(*choice))
		return false;
	/* Until the module is relocated, the slot holds the resolver or a stub. */
	*choice -= bias;
	return *choice != resolver && starts_function(module, *choice);
}

const char *ifunc_find_code(struct process_set *set, struct module *module, const struct function_symbol *function,
			    struct address_list *out)
{
	const char *refusal = find_candidates(module, function, out);
	if (refusal)
		return refusal;
	uint64_t choice;
	if (read_choice(set, module, function->address, &choice) && (!out->count || has_address(out, choice))) {
		out->count = 0;
		VEC_PUSH(out, choice);
	}
	return out->count ? NULL : "it is an IFUNC, and its resolver does not show what it can choose";
}
