/*
 * libdw can join a skeleton only to a file that it opens itself, and reads no .dwp before 0.191. So it is shown the
 * split unit as a file of its own: the unit's part of each section, and of the program's table of addresses.
 * DWARF 5 describes all this in sections 7.3.2 and 7.3.5. DWARF 4 has GNU's earlier form, "DebugFission".
 */
#include "binary/object/dwarf_split.h"

#include <dwarf.h>

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static struct reader rest_of(struct reader section, Dwarf_Die *die, unsigned base_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word base = 0;
	if (dwarf_attr(die, base_name, &attribute) &&
	    (dwarf_formudata(&attribute, &base) || !reader_skip(&section, base)))
		return reader_of("", 0);
	return reader_of(section.at, reader_left(&section));
}

bool split_unit_init(struct split_unit *unit, const struct dwarf_view *program, Dwarf_Die *skeleton)
{
	*unit = (struct split_unit){
		.folder = text_of(skeleton, DW_AT_comp_dir),
		.name = text_of(skeleton, DW_AT_dwo_name) ?: text_of(skeleton, DW_AT_GNU_dwo_name),
	};
	if (!unit->name || dwarf_cu_info(skeleton->cu, &unit->version, NULL, NULL, NULL, &unit->id, &unit->address_size,
					 &unit->offset_size) != 0)
		return false;
	if (dwarf_lowpc(skeleton, &unit->base_address) != 0)
		unit->base_address = 0;
	unit->addresses = rest_of(program->sections[DEBUG_ADDR], skeleton,
				  unit->version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base);
	unit->old_ranges = rest_of(program->sections[DEBUG_RANGES], skeleton, DW_AT_GNU_ranges_base);
	return true;
}

/* One entry of a table of numbers. */
static bool read_entry(struct reader table, uint64_t index, size_t size, uint64_t *out)
{
	*out = 0;
	return index <= UINT32_MAX && reader_skip(&table, index * size) && read_bytes(&table, size, out);
}

/* A package's .debug_cu_index. */
struct package_index {
	struct {
		uint32_t version, columns, rows, slots;
	} header;
	struct reader ids, slot_rows, column_kinds, offsets, sizes;
};

static bool read_index(struct reader bytes, struct package_index *out)
{
	if (!read_bytes(&bytes, sizeof(out->header), &out->header) || out->header.columns > UINT8_MAX)
		return false;
	uint64_t slots = out->header.slots, row_size = out->header.columns * sizeof(uint32_t);
	return read_slice(&bytes, slots * sizeof(uint64_t), &out->ids) &&
	       read_slice(&bytes, slots * sizeof(uint32_t), &out->slot_rows) &&
	       read_slice(&bytes, row_size, &out->column_kinds) &&
	       read_slice(&bytes, row_size * out->header.rows, &out->offsets) &&
	       read_slice(&bytes, row_size * out->header.rows, &out->sizes);
}

/* Rows count from 1, and 0 is none. */
static uint64_t find_row(const struct package_index *index, uint64_t id)
{
	uint64_t mask = index->header.slots - 1, step = (id >> 32 & mask) | 1;
	for (uint64_t tried = 0, slot = id & mask; tried < index->header.slots; tried++, slot = (slot + step) & mask) {
		uint64_t row, found;
		if (!read_entry(index->slot_rows, slot, sizeof(uint32_t), &row) || row == 0 ||
		    !read_entry(index->ids, slot, sizeof(uint64_t), &found))
			break;
		if (found == id)
			return row;
	}
	return 0;
}

/* DEBUG_SECTION_COUNT for one that is not needed. */
static enum debug_section section_of_column(const struct split_unit *unit, uint64_t kind)
{
	switch (kind) {
	case DW_SECT_INFO:
		return DEBUG_INFO;
	case DW_SECT_ABBREV:
		return DEBUG_ABBREV;
	case DW_SECT_STR_OFFSETS:
		return DEBUG_STR_OFFSETS;
	case DW_SECT_RNGLISTS: /* In GNU's form this number means macros. */
		return unit->version < 5 ? DEBUG_SECTION_COUNT : DEBUG_RNGLISTS;
	default:
		return DEBUG_SECTION_COUNT;
	}
}

static bool narrow_to_row(struct split_unit *unit, const struct package_index *index, uint64_t row)
{
	for (uint64_t column = 0; column < index->header.columns; column++) {
		uint64_t cell = (row - 1) * index->header.columns + column, kind, offset, size;
		if (!read_entry(index->column_kinds, column, sizeof(uint32_t), &kind) ||
		    !read_entry(index->offsets, cell, sizeof(uint32_t), &offset) ||
		    !read_entry(index->sizes, cell, sizeof(uint32_t), &size))
			return false;
		enum debug_section which = section_of_column(unit, kind);
		if (which == DEBUG_SECTION_COUNT)
			continue;
		struct reader whole = unit->view.sections[which];
		if (!reader_skip(&whole, offset) || !read_slice(&whole, size, &unit->view.sections[which]))
			return false;
	}
	return true;
}

static bool take_sections(struct split_unit *unit, struct elf_file *file, const struct elf_section *info)
{
	struct dwarf_view *view = &unit->view;
	view->sections[DEBUG_ADDR] = unit->addresses;
	view->sections[DEBUG_RANGES] = unit->old_ranges;
	return elf_section_bytes(file, info, &view->sections[DEBUG_INFO]) &&
	       dwarf_view_take(view, file, DEBUG_ABBREV, ".dwo") && dwarf_view_take(view, file, DEBUG_STR, ".dwo") &&
	       dwarf_view_take(view, file, DEBUG_STR_OFFSETS, ".dwo") &&
	       dwarf_view_take(view, file, DEBUG_RNGLISTS, ".dwo");
}

static bool find_unit(struct split_unit *unit)
{
	uint8_t type;
	uint64_t id;
	for (Dwarf_CU *next = NULL;
	     dwarf_get_units(unit->view.dwarf, next, &next, NULL, &type, &unit->die, NULL) == 0;) {
		if (type != DW_UT_split_type && dwarf_cu_info(next, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 &&
		    id == unit->id)
			return true;
	}
	return false;
}

bool split_unit_open(struct split_unit *unit, struct elf_file *file)
{
	struct reader bytes;
	struct package_index index;
	uint64_t row = 0;
	if (elf_section_bytes(file, elf_find_section(file, ".debug_cu_index"), &bytes) &&
	    !(read_index(bytes, &index) && (row = find_row(&index, unit->id))))
		return false;
	/* With -fdebug-types-section, each type has a section of the same name. */
	VEC_FOR (section, &file->sections) {
		if (!is_debug_section(section, DEBUG_INFO, ".dwo"))
			continue;
		if (take_sections(unit, file, section) && (!row || narrow_to_row(unit, &index, row)) &&
		    dwarf_view_open(&unit->view) && find_unit(unit)) {
			unit->file = elf_file_ref(file);
			return true;
		}
		dwarf_view_deinit(&unit->view);
	}
	return false;
}

void split_unit_close(struct split_unit *unit)
{
	dwarf_view_deinit(&unit->view);
	elf_file_unref(TAKE(unit->file));
}

bool split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, struct range_list *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	if (dwarf_formudata(dwarf_attr(die, DW_AT_ranges, &attribute), &offset) != 0)
		return false;
	*out = (struct range_list){ .unit = unit,
				    .rest = unit->view.sections[unit->version < 5 ? DEBUG_RANGES : DEBUG_RNGLISTS],
				    .base = unit->base_address };
	/* After the section's header comes a table of offsets, which count from that table. */
	size_t header_size = unit->offset_size == sizeof(uint32_t) ? 12 : 20;
	if (dwarf_whatform(&attribute) == DW_FORM_rnglistx &&
	    !(reader_skip(&out->rest, header_size) && read_entry(out->rest, offset, unit->offset_size, &offset)))
		return false;
	return reader_skip(&out->rest, offset);
}

static bool read_address(struct range_list *list, uint64_t *out)
{
	*out = 0;
	return read_bytes(&list->rest, list->unit->address_size, out);
}

static bool read_indexed_address(struct range_list *list, uint64_t *out)
{
	uint64_t index;
	return read_uleb128(&list->rest, &index) &&
	       read_entry(list->unit->addresses, index, list->unit->address_size, out);
}

static bool read_offset_from(struct range_list *list, uint64_t base, uint64_t *out)
{
	if (!read_uleb128(&list->rest, out))
		return false;
	*out += base;
	return true;
}

static bool next_old_range(struct range_list *list, uint64_t *start, uint64_t *end)
{
	uint64_t new_base = list->unit->address_size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
	while (read_address(list, start) && read_address(list, end) && (*start || *end)) {
		if (*start != new_base) {
			*start += list->base;
			*end += list->base;
			return true;
		}
		list->base = *end;
	}
	return false;
}

bool range_list_next(struct range_list *list, uint64_t *start, uint64_t *end)
{
	if (list->unit->version < 5)
		return next_old_range(list, start, end);
	for (uint8_t kind; read_u8(&list->rest, &kind);) {
		switch (kind) {
		case DW_RLE_base_addressx:
			if (!read_indexed_address(list, &list->base))
				return false;
			break;
		case DW_RLE_base_address:
			if (!read_address(list, &list->base))
				return false;
			break;
		case DW_RLE_offset_pair:
			return read_offset_from(list, list->base, start) && read_offset_from(list, list->base, end);
		case DW_RLE_startx_endx:
			return read_indexed_address(list, start) && read_indexed_address(list, end);
		case DW_RLE_startx_length:
			return read_indexed_address(list, start) && read_offset_from(list, *start, end);
		case DW_RLE_start_end:
			return read_address(list, start) && read_address(list, end);
		case DW_RLE_start_length:
			return read_address(list, start) && read_offset_from(list, *start, end);
		default:
			return false;
		}
	}
	return false;
}
