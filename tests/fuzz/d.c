/* Any bytes as a D script: parsed, checked and, if they pass, compiled to BPF. Nothing is loaded or run. */
#include <bpf/btf.h>
#include <errno.h>

#include "base/text.h"
#include "d/builtin/builtins.h"
#include "d/compile/compile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Not the options that name files or programs. */
static struct error *set_option(struct lang_host *host, const char *name, const char *value)
{
	if (text_equal(name, "strsize") && value)
		host->options.strsize = strtoul(value, NULL, 0) % 8192;
	host->options.defaultargs |= text_equal(name, "defaultargs");
	return NULL;
}

static struct error *kernel_btf(UNUSED struct lang_host *host, const struct btf **out)
{
	static const struct btf *btf; /* Too slow to load for each input. */
	*out = btf = btf ?: btf__load_vmlinux_btf();
	return btf ? NULL : error_errno(errno, "no BTF");
}

static struct error *compile(struct lang *lang, const uint8_t *data, size_t size)
{
	const struct program *program;
	TRY(lang_add_script_text(lang, "fuzz.d", (const char *)data, size));
	TRY(lang_check(lang, &program));

	AUTO(d_options_deinit) struct d_options options;
	d_options_init(&options);
	AUTO(compiled_script_deinit) struct compiled_script script = { 0 };
	return compile_script(lang, program, &options, &script);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct lang_host host = { .options = { .destructive = true, .ilp32 = size % 16 == 0 },
				  .library = embedded_dlib,
				  .target = 1,
				  .set_option = set_option,
				  .kernel_btf = kernel_btf };
	builtins_list(&host.builtins);
	struct lang *lang = lang_new(&host);
	error_free(compile(lang, data, size));
	lang_free(lang);
	vec_deinit(&host.builtins);
	return 0;
}
