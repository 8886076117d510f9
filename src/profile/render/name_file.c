#include "profile/render/name_file.h"

#include "base/file.h"
#include "base/text.h"

enum { NAME_FILE_LIMIT = 64 << 20 };

struct error *name_file_read(const char *path, struct error *(*read_line)(void *context, char *line), void *context)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	AUTO_BUF struct buf text = { 0 };
	TRY(file_read_all(path, NAME_FILE_LIMIT, &text));
	if (strlen(buf_text(&text)) != text.size)
		return error_new("%s is not UTF-8 text", path);
	char *rest = text.data;
	if (text_starts_with(buf_text(&text), byte_order_mark))
		rest += strlen(byte_order_mark);
	for (size_t number = 1; rest; number++) {
		char *line = strsep(&rest, "\n");
		size_t length = strlen(line);
		while (length && strchr(" \t\r", line[length - 1]))
			line[--length] = '\0';
		if (length)
			TRY(error_wrap(read_line(context, line), "%s:%zu", path, number));
	}
	return NULL;
}

static const char **find_attribute(struct name_attributes *attributes, const char *key)
{
	const struct {
		const char *key;
		const char **value;
	} fields[] = {
		{ "title", &attributes->title }, { "href", &attributes->href }, { "target", &attributes->target },
		{ "class", &attributes->class }, { "id", &attributes->id },
	};
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		if (text_equal(key, fields[i].key))
			return fields[i].value;
	}
	return NULL;
}

static struct error *read_attributes(void *context, char *line)
{
	struct attribute_table *table = context;
	struct name_attributes *attributes = ARENA_NEW(&table->arena, struct name_attributes);
	table_put(&table->by_name, strsep(&line, "\t"), attributes);
	if (!line)
		return error_new("expected a name, a tab and KEY=VALUE");
	while (line) {
		char *value = strsep(&line, "\t");
		const char *key = strsep(&value, "=");
		const char **field = find_attribute(attributes, key);
		if (!field || !value)
			return error_new("'%s' is not one of title=, href=, target=, class= and id=", key);
		*field = arena_strdup(&table->arena, value);
	}
	return NULL;
}

struct error *attribute_table_read(struct attribute_table *table, const char *path)
{
	return path ? name_file_read(path, read_attributes, table) : NULL;
}

void attribute_table_deinit(struct attribute_table *table)
{
	table_deinit(&table->by_name);
	arena_deinit(&table->arena);
}
