#include "system/process/apple.h"

#include "base/text.h"
#include "system/process/utility.h"

static bool sysctl_is_set(const char *name)
{
	AUTO_BUF struct buf value = { 0 };
	error_free(utility_run(UTILITY_WORDS("sysctl", "-n", name), &value));
	return text_equal(buf_text(&value), "1");
}

bool apple_has_arm_cpu(void)
{
	return sysctl_is_set("hw.optional.arm64");
}

bool apple_is_translating_us(void)
{
	return sysctl_is_set("sysctl.proc_translated");
}

struct error *apple_find_xctrace(struct buf *out)
{
	const char *chosen = getenv("XCTRACE");
	if (chosen && *chosen) {
		buf_puts(out, chosen);
		return NULL;
	}
	AUTO_BUF struct buf answer = { 0 };
	struct error *error = utility_run(UTILITY_WORDS("xcrun", "--find", "xctrace"), &answer);
	if (!error) {
		/* xcrun may have warned of something first. */
		const char *newline = strrchr(buf_text(&answer), '\n');
		buf_puts(out, newline ? newline + 1 : buf_text(&answer));
	}
	return error_hint(error_wrap(error, "xctrace was not found"),
			  "it is part of Xcode, and not of the Command Line Tools: install Xcode, and run `sudo "
			  "xcode-select --switch /Applications/Xcode.app`");
}
