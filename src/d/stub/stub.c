#include "d/stub/stub.h"

#include "base/text.h"
#include "d/stub/parts.h"

static struct error *make_with(struct lang *lang, enum stub_kind kind, const struct stub_request *request,
			       struct buf *out)
{
	VEC_FOR (script, &request->scripts)
		TRY(lang_add_script(lang, *script));
	const struct program *program;
	TRY(lang_check(lang, &program));
	/* Configure scripts try -G on a script with no provider. */
	if (kind == STUB_OBJECT)
		return stub_add_object(request, out);
	if (!program->providers.count)
		return error_new("%s defines no provider, so there is nothing to put in a header",
				 request->scripts.items[0]);
	return stub_add_header(lang, program, out);
}

struct error *stub_make(enum stub_kind kind, const struct stub_request *request, struct buf *out)
{
	struct lang_host host = { .options = *request->options, .definitions_only = true };
	struct lang *lang = lang_new(&host);
	struct error *error = make_with(lang, kind, request, out);
	lang_free(lang);
	return error;
}

char *stub_default_path(enum stub_kind kind, const struct stub_request *request)
{
	const char *name = path_basename(request->scripts.items[0]);
	int length = strlen(name) - (text_ends_with(name, ".d") ? strlen(".d") : 0);
	return xasprintf("%.*s.%c", length, name, kind == STUB_HEADER ? 'h' : 'o');
}
