#include "d/lang/library.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/file.h"
#include "d/lang/parser.h"

/* One declaration, as it is skimmed. */
struct skim {
	struct lang *lang;
	struct library_entry *entry;
	const char *at;
	const char *prefix; /* Of the names that it declares: "self->", for one. */
};

struct word {
	const char *text;
	int length;
};

static bool word_is(struct word word, const char *text)
{
	return (size_t)word.length == strlen(text) && memcmp(word.text, text, word.length) == 0;
}

/* Takes a word, a quoted constant or one character. */
static struct word next_word(struct skim *skim)
{
	const char *start = skip_blanks(skim->at), *end = skip_word(start);
	if (text_starts_with(start, "/*"))
		start = end = start + strlen(start);
	else if (end == start && *start)
		end = *start == '"' || *start == '\'' ? skip_quoted(start) : start + 1;
	skim->at = end;
	return (struct word){ start, end - start };
}

/* The first file to declare a name keeps it. */
static void add_name(struct skim *skim, const char *prefix, struct word word)
{
	if (!word.length)
		return;
	AUTO_FREE char *name = xasprintf("%s%.*s", prefix, word.length, word.text);
	if (!table_get(&skim->lang->library.names, name))
		table_put(&skim->lang->library.names, name, skim->entry);
}

/* Moves past the first of the characters `stops` outside brackets. Returns the last name before it. */
static struct word skim_until(struct skim *skim, const char *stops)
{
	struct word name = { "", 0 };
	for (struct word word; !strchr(stops, *(word = next_word(skim)).text);) {
		if (is_word_start(*word.text))
			name = word;
		else if (strchr("([{", *word.text))
			skim->at = skip_group(word.text);
	}
	return name;
}

static void skim_enumerators(struct skim *skim)
{
	do {
		const char *start = skim->at;
		struct word word = next_word(skim);
		if (is_word_start(*word.text))
			add_name(skim, "", word);
		skim->at = start;
		skim_until(skim, ",}");
	} while (*skim->at && skim->at[-1] == ',');
}

/* After `struct`, `union` or `enum`. Returns true if it has entered the braces of a struct or union. */
static bool skim_tagged(struct skim *skim, struct word keyword)
{
	struct word tag = { "", 0 };
	if (is_word_start(*skip_blanks(skim->at)))
		tag = next_word(skim);
	if (*skip_blanks(skim->at) != '{')
		return false;
	next_word(skim);
	AUTO_FREE char *prefix = xasprintf("%.*s ", keyword.length, keyword.text);
	add_name(skim, prefix, tag);
	if (!word_is(keyword, "enum"))
		return true;
	skim_enumerators(skim);
	return false;
}

/* Typedefs, variables, tags and enumerators. A declared name is the last one before a comma or the semicolon. */
static void skim_c_declaration(struct skim *skim)
{
	size_t braces = 0;
	struct word name = { "", 0 };
	for (struct word word; (word = next_word(skim)).length;) {
		if (word_is(word, "struct") || word_is(word, "union") || word_is(word, "enum")) {
			braces += skim_tagged(skim, word);
			name.length = 0;
		} else if (braces) {
			braces -= *word.text == '}';
		} else if (is_word_start(*word.text)) {
			name = word;
		} else if (strchr("([{", *word.text) && *skip_blanks(skim->at) != '*') {
			skim->at = skip_group(word.text);
		} else if (*word.text == ',' || *word.text == ';') {
			add_name(skim, skim->prefix, name);
			if (*word.text == ';')
				return;
		}
	}
}

static void skim_declaration(struct skim *skim)
{
	struct lang *lang = skim->lang;
	struct word first = next_word(skim);
	if (word_is(first, "inline")) {
		add_name(skim, "", skim_until(skim, "=;"));
		if (skim->at[-1] == '=')
			skim_until(skim, ";");
	} else if (word_is(first, "translator")) {
		struct word output = skim_until(skim, "<;");
		skim->entry->output = arena_strndup(&lang->arena, output.text, output.length);
		ARENA_PUSH(&lang->arena, &lang->library.translators, skim->entry);
		if (skim->at[-1] == '<')
			skim_until(skim, ";");
	} else if (word_is(first, "provider")) {
		add_name(skim, "provider ", skim_until(skim, ";"));
	} else {
		skim->prefix = word_is(first, "self") ? "self->" : word_is(first, "this") ? "this->" : "";
		if (word_is(first, "extern"))
			skim->prefix = "`";
		skim->at = first.text;
		skim_c_declaration(skim);
	}
}

static void note_requirements(struct lang *lang, struct library_file *file)
{
	for (const char *at = file->source->text; (at = strstr(at, "#pragma D depends_on"));) {
		at += strlen("#pragma D depends_on");
		at += strspn(at, " \t");
		if (!text_starts_with(at, "library"))
			continue;
		at += strlen("library");
		at += strspn(at, " \t");
		ARENA_PUSH(&lang->arena, &file->requirements, arena_strndup(&lang->arena, at, strcspn(at, " \t\n")));
	}
}

static void add_file(struct lang *lang, const struct source *source)
{
	struct library_file *file = ARENA_NEW(&lang->arena, struct library_file);
	*file = (struct library_file){ source, path_basename(source->name) };
	if (table_get(&lang->library.files, file->name))
		return;
	table_put(&lang->library.files, file->name, file);
	note_requirements(lang, file);

	struct skim skim = { .lang = lang, .at = source->text };
	while (*(skim.at = skip_blanks(skim.at))) {
		skim.entry = ARENA_NEW(&lang->arena, struct library_entry);
		*skim.entry = (struct library_entry){ file, skim.at - source->text };
		skim_declaration(&skim);
	}
}

static void add_file_at(struct lang *lang, const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return;
	AUTO_BUF struct buf bytes = { 0 };
	struct source *source = NULL;
	struct error *error =
		file_read_all(path, SOURCE_SIZE_MAX, &bytes)
			?: source_new(&lang->arena, SOURCE_LIBRARY, path, buf_text(&bytes), bytes.size, &source);
	if (error)
		lang->library.unread = arena_printf(&lang->arena, "%s: %s", path, error->message);
	else
		add_file(lang, source);
	error_free(error);
}

static void add_folder(struct lang *lang, const char *folder)
{
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, alphasort);
	if (count < 0)
		lang->library.unread = arena_printf(&lang->arena, "%s: %m", folder);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
		if (text_ends_with(path, ".d"))
			add_file_at(lang, path);
		free(entries[i]);
	}
	free(entries);
}

/* The user's folders come first, so that they can replace what is embedded. A pragma may add one at any time. */
static void update_index(struct lang *lang)
{
	struct library *library = &lang->library;
	const struct lang_options *options = &lang->host->options;
	if (options->nolibs)
		return;
	while (library->folders_read < options->library_folders.count)
		add_folder(lang, options->library_folders.items[library->folders_read++]);
	if (library->has_embedded)
		return;
	library->has_embedded = true;
	for (const struct embedded_file *file = lang->host->library; file && file->name; file++) {
		struct source source = { SOURCE_LIBRARY, file->name, file->data, file->size, PROBE_NAME };
		add_file(lang, arena_copy(&lang->arena, &source, sizeof(source)));
	}
}

void library_deinit(struct library *library)
{
	table_deinit(&library->files);
	table_deinit(&library->names);
}

bool library_has_file(struct lang *lang, const char *name)
{
	update_index(lang);
	return table_get(&lang->library.files, name);
}

static bool read_entry(struct lang *lang, struct library_entry *entry)
{
	const struct library_file *file = entry->file;
	entry->is_read = true;
	VEC_FOR (name, &file->requirements) {
		if (!library_has_file(lang, *name))
			return FAIL(lang, (struct span){ file->source, entry->offset }, "D_PRAGMA_DEPEND",
				    "library %s requires library %s, which is missing", file->name, *name);
	}
	return parse_library_declaration(lang, file->source, entry->offset);
}

bool library_load(struct lang *lang, const char *name)
{
	update_index(lang);
	struct library_entry *entry = table_get(&lang->library.names, name);
	return entry && !entry->is_read && read_entry(lang, entry);
}

static bool translates_to(struct lang *lang, const struct library_entry *entry, const struct type *output)
{
	if (output->tagged->tag && text_equal(output->tagged->tag, entry->output))
		return true;
	const struct symbol *symbol = table_get(&lang->scopes.system, entry->output);
	return symbol && symbol->kind == SYMBOL_TYPE && type_same(symbol->type, output);
}

struct error *library_load_translators(struct lang *lang, const struct type *output)
{
	struct error *first = NULL;
	update_index(lang);
	for (size_t i = 0; i < lang->library.translators.count && !lang->error; i++) {
		struct library_entry *entry = lang->library.translators.items[i];
		if (entry->is_read || !translates_to(lang, entry, output) || read_entry(lang, entry))
			continue;
		/* It may be one from another input type, which the program does not need. */
		if (!first)
			first = TAKE(lang->error);
		forget_error(lang);
	}
	return first;
}
