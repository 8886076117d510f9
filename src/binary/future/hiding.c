#include "binary/future/hiding.h"

#include <fnmatch.h>

#include "base/text.h"

enum { PATH_SIZE = 256 };

/* A function without its generic arguments: `<a::B<T> as c::D>::f::<U>` is `a::B::f`, of the trait `c::D`. */
struct plain_name {
	char path[PATH_SIZE];
	char trait[PATH_SIZE];
	bool has_type_path; /* Before its trait. */
	bool is_generic;
};

struct rule {
	enum frame_role role;
	const char *globs; /* With spaces between. */
};

/* The first match decides. Every glob starts with plain text. */
static const struct rule path_rules[] = {
	{ ROLE_START,
	  "std::rt::lang_start* std::sys*::Thread::new::thread_start* std::sys*::__rust_begin_short_backtrace* "
	  "std::thread::*spawn_unchecked*::{* std::thread::*spawn_unchecked*::call_once*" },
	{ ROLE_SHIM,
	  "core::ops::function::* core::panic::unwind_safe::* core::pin::* core::future::* "
	  "alloc::boxed::Box::call* alloc::boxed::Box::poll* std::panic::catch_unwind* "
	  "std::panic::AssertUnwindSafe::* std::panicking::catch_unwind* std::panicking::try "
	  "std::panicking::try::* std::thread::local::LocalKey::with* std::thread::local::LocalKey::try_with* "
	  "std::thread::scoped::scope::{* std::future::*::poll* scoped_tls::*" },
	{ ROLE_GLUE, "core::option::* core::result::* core::cell::* core::task::poll::*" },

	{ ROLE_SHIM, "tokio::loom::* tokio::macros::* tokio::future::* tokio::coop::* tokio::runtime::coop::* "
		     "tokio::task::coop::* tokio::time::timeout::Timeout::poll* tokio::task::task_local::*::poll* "
		     "tokio::task::task_local::LocalKey::scope_inner* tokio::task::unconstrained::*" },
	{ ROLE_EXECUTOR, "tokio::runtime::* tokio::task::local::* tokio::park::* tokio::io::driver::* "
			 "tokio::time::driver::Driver::*" },

	{ ROLE_SHIM, "async_task::utils::* async_executor::AsyncCallOnDrop::* futures_lite::future::*::poll* "
		     "futures_util::future::*::poll* futures_util::future::*::try_poll* futures_util::fns::* "
		     "futures_core::future::* futures_task::future_obj::* tracing::instrument::* tracing_futures::* "
		     "tracing::span::Span::in_scope*" },
	{ ROLE_EXECUTOR,
	  "async_task::* async_executor::* async_global_executor::* async_io::driver::* "
	  "async_io::reactor::* async_std::task::builder::* async_std::task::task_locals_wrapper::* "
	  "async_std::task::block_on::* async_std::rt::* smol::spawn::spawn::*{* smol::spawn::spawn::global* "
	  "futures_executor::* futures_lite::future::block_on*" },

	{ ROLE_EXECUTOR,
	  "rayon_core::* rayon::iter::* rayon::range::* hyper::proto::h1::dispatch::* hyper::server::conn::* "
	  "hyper::server::server::* hyper::proto::h2::server::* hyper::service::* hyper_util::server::* "
	  "hyper_util::service::* tower::util::* tower::*::call* tower::*::poll* tower_service::* tower_http::*::call "
	  "tower_http::*Future::poll axum::serve::* axum::routing::* axum::handler::* axum::util::* "
	  "axum::middleware::* axum::boxed::*" },
	{ ROLE_HARNESS, "test::run_test* test::test_main* test::console::run_tests_console* test::types::Runnable* "
			"test::__rust_begin_short_backtrace* blocking::Executor::* blocking::unblock::{*" },

	{ ROLE_OTHER,
	  "std::* core::* alloc::* hashbrown::* __rustc::* tokio::* mio::* parking::* parking_lot::* "
	  "parking_lot_core::* polling::* rustix::* concurrent_queue::* slab::* fastrand::* event_listener::* "
	  "async_io::* async_lock::* crossbeam_* futures_core::* futures_task::* once_cell::*" },
};

/* Line tables alone name an inlined call without its path. */
static const struct rule generic_rules[] = {
	{ ROLE_GLUE, "call_once call_mut call catch_unwind do_call try with try_with with_mut spawn_unchecked_ "
		     "__rust_begin_short_backtrace {closure#*" },
	{ ROLE_BARE, "poll_inner poll_future budget with_budget block_on block_on_inner enter enter_runtime set "
		     "set_scheduler" },
};

static const struct rule bare_rules[] = {
	{ ROLE_C_ROOT, "_start start clone clone3 __clone __clone3 __GI___clone __GI___clone3 thread_start" },
	{ ROLE_C_START,
	  "main __libc_start_main* __libc_start_call_main __libc_start1 libc_start_main_stage2 start_thread "
	  "_pthread_start \\[libc.so* libc.so*`0x*" },
	{ ROLE_SHIM, "__rust_try __rust_maybe_catch_panic" },
	{ ROLE_OWN, "{async_*" },
	{ ROLE_BARE, "poll run run_task {closure#*" },
};

static bool has_match(const char *globs, const char *text)
{
	while (*globs) {
		size_t length = strcspn(globs, " ");
		char glob[PATH_SIZE];
		if (strncmp(globs, text, strcspn(globs, "*\\ ")) == 0) {
			memcpy(glob, globs, length);
			glob[length] = '\0';
			if (fnmatch(glob, text, 0) == 0)
				return true;
		}
		globs += length + (globs[length] == ' ');
	}
	return false;
}

static enum frame_role find_role(const struct rule *rules, size_t count, const char *text, enum frame_role otherwise)
{
	for (size_t i = 0; i < count; i++) {
		if (has_match(rules[i].globs, text))
			return rules[i].role;
	}
	return otherwise;
}

#define FIND_ROLE(rules, text, otherwise) find_role(rules, ARRAY_LEN(rules), text, otherwise)

/* `at` is an opening bracket. Returns what follows its partner. */
static const char *skip_arguments(const char *at)
{
	for (size_t depth = 0; *at; at++) {
		if (*at == '<')
			depth++;
		else if (*at == '>' && at[-1] != '-' && --depth == 0)
			return at + 1;
	}
	return at;
}

static const char *skip_qualifiers(const char *at)
{
	for (;;) {
		at += strspn(at, "<&*");
		if (!text_starts_with(at, "mut ") && !text_starts_with(at, "dyn "))
			return at;
		at += strlen("mut ");
	}
}

static void make_plain(const char *name, struct plain_name *out)
{
	size_t path_size = 0, trait_size = 0;
	bool is_in_trait = false;
	out->is_generic = out->has_type_path = false;
	/* A name may end in its place, as in `main (start.c:9)`. */
	for (const char *at = skip_qualifiers(name); *at && !text_starts_with(at, " (");) {
		if (*at == '<' || text_starts_with(at, "::<")) {
			out->is_generic = true;
			at = skip_arguments(strchr(at, '<'));
		} else if (text_starts_with(at, " as ")) {
			is_in_trait = true;
			out->has_type_path = memchr(out->path, ':', path_size) && !memchr(out->path, '(', path_size);
			trait_size = 0;
			at += strlen(" as ");
		} else if (*at == '>') {
			is_in_trait = false;
			at++;
		} else {
			size_t *size = is_in_trait ? &trait_size : &path_size;
			if (*size < PATH_SIZE - 1)
				(is_in_trait ? out->trait : out->path)[(*size)++] = *at;
			at++;
		}
	}
	out->path[path_size] = out->trait[trait_size] = '\0';
}

static enum frame_role role_of_method(const struct plain_name *name)
{
	enum frame_role of_trait = FIND_ROLE(path_rules, name->trait, ROLE_OWN);
	/* The type may be a mere parameter, as in <F as Future>::poll. */
	if (!name->has_type_path)
		return of_trait;
	enum frame_role of_type = FIND_ROLE(path_rules, name->path, ROLE_OWN);
	/* A v0 symbol names the closure of a shim, and may be all that is left of it. */
	if (text_starts_with(name->trait, "core::ops::function::"))
		return of_type == ROLE_OWN ? ROLE_EXECUTOR : of_type == ROLE_START ? ROLE_START : ROLE_SHIM;
	return of_trait == ROLE_OWN && of_type == ROLE_SHIM ? ROLE_OWN : of_type;
}

enum frame_role frame_role(const char *name)
{
	struct plain_name plain;
	make_plain(name, &plain);
	if (plain.trait[0])
		return role_of_method(&plain);
	/* A method of a built-in type, as v0 spells it: <f64>::powf, <[a::B]>::sort, <*mut a::B>::write. */
	if (name[0] == '<' && (strchr("*[(", name[1]) || name[strcspn(name, ":>")] == '>'))
		return ROLE_OTHER;
	if (strstr(plain.path, "::"))
		return FIND_ROLE(path_rules, plain.path, ROLE_OWN);
	enum frame_role role = FIND_ROLE(bare_rules, plain.path, ROLE_OTHER);
	return plain.is_generic ? FIND_ROLE(generic_rules, plain.path, role) : role;
}

bool is_runtime_frame(const char *name)
{
	enum frame_role role = frame_role(name);
	return role == ROLE_SHIM || role == ROLE_EXECUTOR || role == ROLE_START;
}

static bool is_in_run(const struct hiding *hiding)
{
	return hiding->last == ROLE_EXECUTOR || hiding->last == ROLE_START;
}

static bool is_in_c_start(const struct hiding *hiding)
{
	return hiding->last == ROLE_C_ROOT || hiding->last == ROLE_C_START;
}

static enum frame_role role_in_company(const struct hiding *hiding, enum frame_role role, uint32_t place)
{
	switch (role) {
	case ROLE_HARNESS:
		return hiding->is_rust ? ROLE_EXECUTOR : ROLE_OWN;
	case ROLE_GLUE:
		return is_in_run(hiding) ? ROLE_SHIM : ROLE_OTHER;
	case ROLE_BARE:
		return hiding->last == ROLE_EXECUTOR ? ROLE_SHIM : ROLE_OTHER;
	case ROLE_SHIM:
		/* With no frame before it, nothing else could take its time. */
		return place ? ROLE_SHIM : ROLE_EXECUTOR;
	default:
		return role;
	}
}

bool hiding_step(struct hiding *hiding, enum frame_role role, uint32_t own_place, uint32_t *place)
{
	role = role_in_company(hiding, role, *place);
	if (role == ROLE_SHIM)
		return false;
	bool is_plumbing = role == ROLE_EXECUTOR || role == ROLE_START;
	if ((role == ROLE_OWN && is_in_run(hiding)) || (role == ROLE_START && is_in_c_start(hiding))) {
		*place = hiding->base;
	} else if (is_plumbing && is_in_run(hiding)) {
		*place = hiding->entry;
	} else if (role != ROLE_C_START || !is_in_c_start(hiding)) {
		hiding->base = *place;
		hiding->entry = is_plumbing && hiding->last == ROLE_OWN ? own_place : *place;
	}
	hiding->last = role;
	hiding->is_rust |= role == ROLE_START;
	return true;
}
