#include "base/text.h"
#include "binary/object/macho.h"
#include "command/doctor/binary.h"

static void measure_functions(const struct macho_slice *slice, struct binary *binary)
{
	AUTO_VEC struct macho_functions functions = { 0 };
	macho_list_functions(slice, &functions);
	VEC_FOR (function, &functions) {
		binary->symbol_count += function->is_named;
		binary->unwind_data.whole += reader_left(&function->code);
		binary->unwind_data.part += function->frame == MACHO_FRAME_UNKNOWN ? 0 : reader_left(&function->code);
		if (function->frame == MACHO_FRAME_UNKNOWN || function->frame == MACHO_FRAME_DWARF) {
			binary_count_prologue(binary, slice->cpu == MACHO_ARM64, function->code);
		} else if (function->frame != MACHO_FRAME_NONE) {
			binary->frame_pointers.whole++;
			binary->frame_pointers.part += function->frame == MACHO_FRAME_POINTER;
		}
	}
	binary->is_stripped = 2 * binary->symbol_count <= functions.count;
}

/* A provider's probes are in a DOF section of its own, whose table of sections gives their number. */
static uint64_t count_dof_probes(struct reader dof)
{
	enum { DOF_PROBES = 16 };
	struct {
		uint8_t identity[16];
		uint32_t flags, header_size, section_size, section_count;
		uint64_t sections;
	} header;
	struct {
		uint32_t type, alignment, flags, entry_size;
		uint64_t offset, size;
	} section;
	uint64_t count = 0;
	if (!read_bytes(&dof, sizeof(header), &header) || !reader_seek(&dof, header.sections))
		return 0;
	for (uint32_t i = 0; i < header.section_count && read_bytes(&dof, sizeof(section), &section); i++)
		count += section.type == DOF_PROBES && section.entry_size ? section.size / section.entry_size : 0;
	return count;
}

static void measure(struct arena *arena, const struct macho_slice *slice, struct reader bytes, struct binary *binary)
{
	static const char dof_prefix[] = "__dof_", rust_mark[] = "/rustc/";
	binary->is_measured = true;
	measure_functions(slice, binary);
	VEC_FOR (section, &slice->sections) {
		if (text_starts_with(section->name, dof_prefix)) {
			binary->probe_count += count_dof_probes(section->bytes);
			ARENA_PUSH(arena, &binary->providers, arena_strdup(arena, section->name + strlen(dof_prefix)));
		}
	}
	if (macho_find_section(slice, "__gopclntab"))
		binary->language = LANGUAGE_GO;
	else if (memmem(bytes.at, reader_left(&bytes), rust_mark, strlen(rust_mark)))
		binary->language = LANGUAGE_RUST;

	const char *bundle = arena_printf(arena, "%s.dSYM", binary->path);
	if (access(bundle, F_OK) == 0) {
		binary->debug_info = bundle;
		binary->is_stripped = false;
	} else if (macho_has_debug_map(slice) || macho_find_section(slice, "__debug_info") ||
		   macho_find_section(slice, "__zdebug_info")) {
		binary->debug_info = binary->path;
	}
	binary->libraries = slice->libraries;
	binary->run_paths = slice->run_paths;
	binary->passes_run_paths_on = true;
}

struct error *binary_read_macho(struct arena *arena, const struct binary_request *request, struct reader bytes,
				struct binary *binary)
{
	struct macho_slices slices = { 0 };
	TRY(macho_read(bytes, binary->path, arena, &slices));
	binary->format = BINARY_MACHO;
	binary->is_32_bit = true;
	const struct macho_slice *chosen = NULL;
	VEC_FOR (slice, &slices) {
		const char *cpu = macho_cpu_name(slice->cpu);
		if (!binary_has_cpu(binary, cpu))
			ARENA_PUSH(arena, &binary->cpus, cpu);
		binary->is_32_bit &= !(slice->cpu & MACHO_CPU_64_BIT);
		if (text_equal(cpu, request->host->cpu) ||
		    (!chosen && (slice->cpu == MACHO_X86_64 || slice->cpu == MACHO_ARM64)))
			chosen = slice;
	}
	if (chosen && request->measure)
		measure(arena, chosen, bytes, binary);
	return NULL;
}
