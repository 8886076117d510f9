/* The actions. They have no `lowering`: the back end and the consumer tell them apart by `action`. */
#include "d/builtin/action.h"

#include "d/builtin/action_format.h"
#include "d/lang/checker.h"

static bool check_trace(struct checker *checker, struct call *call)
{
	const struct expr *value = call->arguments.items[0];
	const char *name = call->builtin->name;
	bool is_trace = call->builtin->action == ACTION_TRACE;
	if (as_aggregation(checker, value))
		return check_error(checker, value->span, is_trace ? "D_TRACE_AGG" : "D_PRINT_AGG",
				   "%s( ) cannot show an aggregation: use printa( )", name);
	if (translated_type(value))
		return check_error(checker, value->span, is_trace ? "D_TRACE_DYN" : "D_PRINT_DYN",
				   "%s( ) cannot show a translated pointer: put * before it", name);
	if (is_char_array(value->type) && value->type->count == 0)
		call->arguments.items[0] = convert(checker, call->arguments.items[0], checker->lang->types.string);
	else if (type_size(value->type) == 0)
		return check_error(checker, value->span, is_trace ? "D_TRACE_VOID" : "D_PRINT_VOID",
				   "%s( ) cannot show a value of type %s", name, type_text(checker, value));
	return true;
}

static bool check_tracemem(struct checker *checker, struct call *call)
{
	struct types *types = &checker->lang->types;
	struct expr **arguments = call->arguments.items;
	if (!type_is_scalar(arguments[0]->type) && !is_addresslike(arguments[0]->type))
		return check_error(checker, arguments[0]->span, "D_TRACEMEM_ADDR",
				   "tracemem( ) argument #1 must be an address, not %s",
				   type_text(checker, arguments[0]));
	if (!is_positive_constant(arguments[1]))
		return check_error(checker, arguments[1]->span, "D_TRACEMEM_SIZE",
				   "tracemem( ) argument #2 must be a positive constant");
	if (call->arguments.count > 3)
		return check_error(checker, call->span, "D_TRACEMEM_ARGS", "tracemem( ) takes at most 3 arguments");
	if (call->arguments.count == 3 && !type_is_scalar(arguments[2]->type))
		return check_error(checker, arguments[2]->span, "D_TRACEMEM_DYNSIZE",
				   "tracemem( ) argument #3 must be an integer");

	call->action->size = arguments[1]->integer;
	arguments[0] = type_is_integer(arguments[0]->type)
			       ? convert(checker, arguments[0], type_pointer(types, types->void_type, 8, false))
			       : decay(checker, arguments[0]);
	if (--call->arguments.count == 2)
		arguments[1] = convert(checker, arguments[2], types->uint64);
	return true;
}

static bool check_printargv(struct checker *checker, struct call *call)
{
	const struct expr *size = call->arguments.items[1];
	if (!is_positive_constant(size))
		return check_error(checker, size->span, "D_PRINTARGV_SIZE",
				   "printargv( ) argument #2 must be a positive constant");
	call->action->size = size->integer;
	call->arguments.count = 1;
	return true;
}

/* The shape of an action on one aggregation, which a number may follow. */
struct aggregation_action {
	size_t fewest, most;
	const char *count_tag, *aggregation_tag, *number_tag;
};

static bool check_aggregation_action(struct checker *checker, struct call *call, struct aggregation_action shape)
{
	const struct type *int64 = checker->lang->types.int64;
	size_t count = call->arguments.count;
	if (count < shape.fewest || count > shape.most)
		return check_error(checker, call->span, shape.count_tag,
				   "%s( ) prototype mismatch: %zu arg%s passed, %zu expected", call->builtin->name,
				   count, plural(count), count < shape.fewest ? shape.fewest : shape.most);
	if (!take_aggregation(checker, call, 0, shape.aggregation_tag))
		return false;
	struct expr *number = count == 2 ? call->arguments.items[1] : new_integer(checker, call->span, int64, 0);
	if (!type_is_scalar(number->type))
		return check_error(checker, number->span, shape.number_tag, "%s( ) argument #2 must be an integer",
				   call->builtin->name);
	call->arguments.items[0] = convert(checker, number, int64);
	call->arguments.count = shape.most - 1;
	return true;
}

static bool check_clear(struct checker *checker, struct call *call)
{
	return check_aggregation_action(checker, call,
					(struct aggregation_action){ 1, 1, "D_CLEAR_PROTO", "D_CLEAR_AGGARG" });
}

static bool check_trunc(struct checker *checker, struct call *call)
{
	return check_aggregation_action(
		checker, call,
		(struct aggregation_action){ 1, 2, "D_TRUNC_PROTO", "D_TRUNC_AGGARG", "D_TRUNC_SCALAR" });
}

static bool check_normalize(struct checker *checker, struct call *call)
{
	size_t count = call->builtin->action == ACTION_NORMALIZE ? 2 : 1;
	return check_aggregation_action(checker, call,
					(struct aggregation_action){ count, count, "D_NORMALIZE_PROTO",
								     "D_NORMALIZE_AGGARG", "D_NORMALIZE_SCALAR" });
}

static bool refuse(struct checker *checker, struct call *call)
{
	return check_error(checker, call->span, "D_UNSUPPORTED",
			   "%s( ) is not available: dowse never stalls or halts the kernel", call->builtin->name);
}

bool check_stack(struct checker *checker, struct call *call)
{
	if (call->arguments.count > 1)
		return check_error(checker, call->span, "D_STACK_PROTO", "stack( ) takes at most 1 argument");
	return call->arguments.count == 0 || is_positive_constant(call->arguments.items[0]) ||
	       check_error(checker, call->arguments.items[0]->span, "D_STACK_SIZE",
			   "stack( ) needs a positive constant number of frames");
}

bool check_ustack(struct checker *checker, struct call *call)
{
	struct expr **arguments = call->arguments.items;
	const char *name = call->builtin->name;
	if (call->arguments.count > 0 && !is_positive_constant(arguments[0]))
		return check_error(checker, arguments[0]->span, "D_USTACK_FRAMES",
				   "%s( ) needs a positive constant number of frames", name);
	if (call->arguments.count > 1 && !is_positive_constant(arguments[1]) && !is_null_constant(arguments[1]))
		return check_error(checker, arguments[1]->span, "D_USTACK_STRSIZE",
				   "%s( ) argument #2 must be a constant size", name);
	return call->arguments.count <= 2 ||
	       check_error(checker, call->span, "D_USTACK_PROTO", "%s( ) takes at most 2 arguments", name);
}

const struct builtin builtin_actions[] = {
	{ "trace", BUILTIN_ACTION, "void(@)", check_trace, BUILTIN_RECORDS, ACTION_TRACE },
	{ "print", BUILTIN_ACTION, "void(@)", check_trace, BUILTIN_RECORDS, ACTION_PRINT },
	{ "tracemem", BUILTIN_ACTION, "void(@, int64_t, ...)", check_tracemem, BUILTIN_RECORDS, ACTION_TRACEMEM },
	{ "printf", BUILTIN_ACTION, "void(@, ...)", check_printf, BUILTIN_RECORDS, ACTION_PRINTF },
	{ "printa", BUILTIN_ACTION, "void(@, ...)", check_printa, BUILTIN_RECORDS, ACTION_PRINTA },
	{ "printargv", BUILTIN_ACTION, "void(uintptr_t, int)", check_printargv,
	  BUILTIN_RECORDS | BUILTIN_UNRESERVED | BUILTIN_READS_USER, ACTION_PRINTARGV },
	{ "clear", BUILTIN_ACTION, "void(...)", check_clear, BUILTIN_RECORDS, ACTION_CLEAR },
	{ "trunc", BUILTIN_ACTION, "void(...)", check_trunc, BUILTIN_RECORDS, ACTION_TRUNC },
	{ "normalize", BUILTIN_ACTION, "void(...)", check_normalize, BUILTIN_RECORDS, ACTION_NORMALIZE },
	{ "denormalize", BUILTIN_ACTION, "void(...)", check_normalize, BUILTIN_RECORDS, ACTION_DENORMALIZE },
	{ "exit", BUILTIN_ACTION, "void(int)", NULL, BUILTIN_RECORDS, ACTION_EXIT },
	{ "setopt", BUILTIN_ACTION, "void(string, [string])", NULL, BUILTIN_RECORDS, ACTION_SETOPT },
	{ "ftruncate", BUILTIN_ACTION, "void()", NULL, BUILTIN_RECORDS, ACTION_FTRUNCATE },
	{ "speculate", BUILTIN_ACTION, "void(int)", NULL, 0, ACTION_SPECULATE },
	{ "commit", BUILTIN_ACTION, "void(int)", NULL, 0, ACTION_COMMIT },
	{ "discard", BUILTIN_ACTION, "void(int)", NULL, 0, ACTION_DISCARD },
	{ "freopen", BUILTIN_ACTION, "void(@, ...)", check_freopen, BUILTIN_RECORDS | BUILTIN_DESTRUCTIVE,
	  ACTION_FREOPEN },
	{ "system", BUILTIN_ACTION, "void(@, ...)", check_printf, BUILTIN_RECORDS | BUILTIN_DESTRUCTIVE,
	  ACTION_SYSTEM },
	{ "raise", BUILTIN_ACTION, "void(int)", NULL, BUILTIN_DESTRUCTIVE, ACTION_RAISE },
	{ "stop", BUILTIN_ACTION, "void()", NULL, BUILTIN_DESTRUCTIVE, ACTION_STOP },
	{ "breakpoint", BUILTIN_ACTION, "void(...)", refuse },
	{ "chill", BUILTIN_ACTION, "void(...)", refuse },
	{ "panic", BUILTIN_ACTION, "void(...)", refuse },
	{ NULL },
};
