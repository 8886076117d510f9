/* The table of functions that Go's runtime needs for itself, and which stripping therefore leaves. Go 1.18 or later. */
#pragma once

#include "binary/symbol/symbolizer.h"

/* runtime.pcHeader, on a 64-bit machine. The offsets count from its start. */
struct go_header {
	uint32_t magic;
	uint16_t padding;
	uint8_t instruction_size;
	uint8_t pointer_size;
	uint64_t function_count;
	uint64_t file_count;
	uint64_t text; /* 0 since Go 1.26. */
	uint64_t names_offset;
	uint64_t units_offset;
	uint64_t files_offset;
	uint64_t values_offset;
	uint64_t functions_offset;
};

#define GO_1_18_MAGIC 0xfffffff0U
#define GO_1_20_MAGIC 0xfffffff1U

struct go_table {
	struct go_header header;
	struct reader bytes; /* From the header on. */
	uint64_t text;	     /* The address that its offsets into code start from. */
};

/* Quick to fail for a file that is not Go. It also fails if nothing shows where the table's code starts. */
MUST_USE bool go_table_find(const struct elf_file *file, struct go_table *out);
void go_table_add_functions(const struct go_table *table, struct function_list *out);
