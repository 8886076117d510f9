/* The aggregating functions, and the rules for the shapes of their histograms. */
#include <string.h>

#include "d/builtin/action.h"
#include "d/lang/checker.h"

/* Takes the value, and the increment if there is an argument at `increment_index`. */
static bool take_operands(struct checker *checker, struct call *call, size_t increment_index)
{
	const struct type *int64 = checker->lang->types.int64;
	struct expr **arguments = call->arguments.items;
	const char *name = call->builtin->name;
	if (!type_is_scalar(arguments[0]->type))
		return check_error(checker, arguments[0]->span, "D_AGG_SCALAR",
				   "%s( ) argument #1 must be an integer, not %s", name,
				   type_text(checker, arguments[0]));
	call->update->value = convert(checker, arguments[0], int64);
	if (call->arguments.count <= increment_index)
		return true;
	if (!type_is_scalar(arguments[increment_index]->type))
		return check_error(checker, arguments[increment_index]->span, "D_PROTO_ARG",
				   "the increment of %s( ) must be an integer", name);
	call->update->increment = convert(checker, arguments[increment_index], int64);
	return true;
}

static bool check_plain(struct checker *checker, struct call *call)
{
	return take_operands(checker, call, 1);
}

/* Reads "99" or "99.9". */
static bool parse_percentage(const char *text, uint64_t *parts)
{
	size_t whole = strspn(text, "0123456789");
	bool has_point = text[whole] == '.';
	size_t decimals = has_point ? strspn(text + whole + 1, "0123456789") : 0;
	if (!whole || whole > 3 || has_point != (decimals > 0) || decimals > PERCENTILE_DECIMALS ||
	    text[whole + has_point + decimals])
		return false;
	*parts = 0;
	for (size_t i = 0; i < whole + PERCENTILE_DECIMALS; i++)
		*parts = *parts * 10 + (i < whole + decimals ? text[i + (i >= whole)] - '0' : 0);
	return true;
}

static bool check_percentile(struct checker *checker, struct call *call)
{
	if (!take_operands(checker, call, 2))
		return false;
	const struct expr *given = call->arguments.items[1];
	uint64_t parts = UINT64_MAX;
	if (is_integer_constant(given) && (uint64_t)given->integer <= 100)
		parts = given->integer * (PERCENTILE_WHOLE / 100);
	else if (given->kind == EXPR_STRING && !parse_percentage(given->string, &parts))
		parts = UINT64_MAX;
	if (parts > PERCENTILE_WHOLE)
		return check_error(
			checker, given->span, "D_PERCENTILE_VAL",
			"percentile( ) argument #2 must be a constant from 0 to 100, such as 99 or \"99.9\", "
			"with at most %d decimals",
			PERCENTILE_DECIMALS);

	struct percentile *percentile = &call->aggregation->percentile;
	if (percentile->is_set && percentile->parts != parts)
		return check_error(checker, given->span, "D_PERCENTILE_MATCH",
				   "@%s is another percentile on line %u: give each its own aggregation",
				   call->aggregation->name, span_locate(call->aggregation->span).line);
	*percentile = (struct percentile){ .is_set = true, .parts = parts };
	return true;
}

/* A constant argument that shapes a histogram. */
struct shape_argument {
	const char *name;
	int64_t least, most;
	const char *type_tag, *value_tag, *match_tag;
};

static bool read_shape(struct checker *checker, const struct call *call, const struct shape_argument *shape,
		       size_t first, size_t end, int64_t *values)
{
	for (size_t i = first; i < end && i + 1 < call->arguments.count; i++) {
		const struct expr *argument = call->arguments.items[i + 1];
		if (!is_integer_constant(argument) || (shape[i].least > 0 && !is_positive_constant(argument)))
			return check_error(checker, argument->span, shape[i].type_tag,
					   "the %s of %s( ) must be %s constant", shape[i].name, call->builtin->name,
					   shape[i].least > 0 ? "a positive" : "an integer");
		values[i] = argument->integer;
		if (values[i] < shape[i].least || values[i] > shape[i].most)
			return check_error(checker, argument->span, shape[i].value_tag,
					   "the %s of %s( ) must be from %lld to %lld", shape[i].name,
					   call->builtin->name, (long long)shape[i].least, (long long)shape[i].most);
	}
	return true;
}

static bool match_shape(struct checker *checker, const struct call *call, const struct shape_argument *shape,
			size_t count, const int64_t *values, const int64_t *earlier)
{
	for (size_t i = 0; i < count; i++) {
		if (values[i] != earlier[i])
			return check_error(checker, call->span, shape[i].match_tag,
					   "the %s of @%s is %lld here, but %lld on line %u", shape[i].name,
					   call->aggregation->name, (long long)values[i], (long long)earlier[i],
					   span_locate(call->aggregation->span).line);
	}
	return true;
}

static bool check_lquantize(struct checker *checker, struct call *call)
{
	enum { BASE, LIMIT, STEP, COUNT };
	static const struct shape_argument shape[COUNT] = {
		{ "base", INT32_MIN, INT32_MAX, "D_LQUANT_BASETYPE", "D_LQUANT_BASEVAL", "D_LQUANT_MATCHBASE" },
		{ "limit", INT32_MIN, INT32_MAX, "D_LQUANT_LIMTYPE", "D_LQUANT_LIMVAL", "D_LQUANT_MATCHLIM" },
		{ "step", 1, UINT16_MAX, "D_LQUANT_STEPTYPE", "D_LQUANT_STEPVAL", "D_LQUANT_MATCHSTEP" },
	};
	int64_t values[COUNT] = { [STEP] = 1 };
	if (!take_operands(checker, call, 1 + COUNT) || !read_shape(checker, call, shape, BASE, STEP, values))
		return false;
	if (values[LIMIT] < values[BASE])
		return check_error(checker, call->span, "D_LQUANT_MISMATCH",
				   "the base of lquantize( ) must be below its limit");
	if (!read_shape(checker, call, shape, STEP, COUNT, values))
		return false;
	int64_t levels = (values[LIMIT] - values[BASE]) / values[STEP];
	if (levels == 0)
		return check_error(checker, call->span, "D_LQUANT_STEPLARGE",
				   "the step of lquantize( ) is larger than its range");
	if (levels > UINT16_MAX)
		return check_error(checker, call->span, "D_LQUANT_STEPSMALL",
				   "the step of lquantize( ) makes more than %d buckets", UINT16_MAX);
	values[LIMIT] = values[BASE] + levels * values[STEP];

	struct linear_scale *scale = &call->aggregation->linear;
	if (!scale->step)
		*scale = (struct linear_scale){ values[BASE], values[STEP], levels };
	return match_shape(checker, call, shape, COUNT, values,
			   (int64_t[]){ scale->base, scale->base + (int64_t)scale->levels * scale->step, scale->step });
}

static bool check_log_linear(struct checker *checker, struct span span, struct log_linear_scale scale)
{
	if (scale.factor < 2)
		return check_error(checker, span, "D_LLQUANT_FACTORSMALL",
				   "the factor of llquantize( ) must be at least 2");
	if (scale.low >= scale.high)
		return check_error(checker, span, "D_LLQUANT_MAGRANGE",
				   "the low magnitude of llquantize( ) must be below the high one");
	if (scale.steps < scale.factor)
		return check_error(checker, span, "D_LLQUANT_FACTORNSTEPS",
				   "llquantize( ) needs at least as many steps as its factor");

	uint64_t power = scale.factor;
	while (power < scale.steps)
		power *= scale.factor;
	if (scale.steps % scale.factor || power % scale.steps)
		return check_error(checker, span, "D_LLQUANT_FACTOREVEN",
				   "the steps of llquantize( ) must be a multiple of the factor, and divide %llu",
				   (unsigned long long)power);

	power = 1;
	for (int magnitude = 0; magnitude <= scale.high + 1; magnitude++) {
		if (__builtin_mul_overflow(power, scale.factor, &power))
			return check_error(checker, span, "D_LLQUANT_MAGTOOBIG",
					   "the high magnitude of llquantize( ) is too large for 64 bits");
	}
	return true;
}

static bool check_llquantize(struct checker *checker, struct call *call)
{
	enum { FACTOR, LOW, HIGH, STEPS, COUNT };
	static const struct shape_argument shape[COUNT] = {
		{ "factor", 0, UINT16_MAX, "D_LLQUANT_FACTORTYPE", "D_LLQUANT_FACTORVAL", "D_LLQUANT_FACTORMATCH" },
		{ "low magnitude", 0, UINT16_MAX, "D_LLQUANT_LOWTYPE", "D_LLQUANT_LOWVAL", "D_LLQUANT_LOWMATCH" },
		{ "high magnitude", 0, UINT16_MAX, "D_LLQUANT_HIGHTYPE", "D_LLQUANT_HIGHVAL", "D_LLQUANT_HIGHMATCH" },
		{ "number of steps", 0, UINT16_MAX, "D_LLQUANT_NSTEPTYPE", "D_LLQUANT_NSTEPVAL",
		  "D_LLQUANT_NSTEPMATCH" },
	};
	int64_t values[COUNT] = { 0 };
	if (!take_operands(checker, call, 1 + COUNT) || !read_shape(checker, call, shape, FACTOR, COUNT, values))
		return false;
	struct log_linear_scale given = { values[FACTOR], values[LOW], values[HIGH], values[STEPS] };
	if (!check_log_linear(checker, call->span, given))
		return false;

	struct log_linear_scale *scale = &call->aggregation->log_linear;
	if (!scale->factor)
		*scale = given;
	return match_shape(checker, call, shape, COUNT, values,
			   (int64_t[]){ scale->factor, scale->low, scale->high, scale->steps });
}

const struct builtin builtin_aggregates[] = {
	{ "count", BUILTIN_AGGREGATING, "void()", .aggregation = AGGREGATE_COUNT },
	{ "sum", BUILTIN_AGGREGATING, "void(@)", check_plain, .aggregation = AGGREGATE_SUM },
	{ "avg", BUILTIN_AGGREGATING, "void(@)", check_plain, .aggregation = AGGREGATE_AVG },
	{ "min", BUILTIN_AGGREGATING, "void(@)", check_plain, .aggregation = AGGREGATE_MIN },
	{ "max", BUILTIN_AGGREGATING, "void(@)", check_plain, .aggregation = AGGREGATE_MAX },
	{ "stddev", BUILTIN_AGGREGATING, "void(@)", check_plain, .aggregation = AGGREGATE_STDDEV },
	{ "percentile", BUILTIN_AGGREGATING, "void(@, @)", check_percentile, .flags = BUILTIN_UNRESERVED,
	  .aggregation = AGGREGATE_PERCENTILE },
	{ "quantize", BUILTIN_AGGREGATING, "void(@, [@])", check_plain, .aggregation = AGGREGATE_QUANTIZE },
	{ "lquantize", BUILTIN_AGGREGATING, "void(@, int64_t, int64_t, [@], [@])", check_lquantize,
	  .aggregation = AGGREGATE_LQUANTIZE },
	{ "llquantize", BUILTIN_AGGREGATING, "void(@, int64_t, int64_t, int64_t, int64_t, [@])", check_llquantize,
	  .aggregation = AGGREGATE_LLQUANTIZE },
	{ NULL },
};
