/*
 * musl, the PLTs of some linkers, the C runtime's own start-up code and much assembly have no unwind information.
 * Following the frame pointer there would often work, and would sometimes skip frames without a sign. So the code is
 * run symbolically, keeping sp, fp and the link register as offsets from the values that they started with:
 *
 *  1. Forwards from the place, until a return shows where the return address is. This needs no symbols.
 *  2. Failing that (the function may never return), from each likely start of the function up to the place.
 *
 * Either can be misled, by a call that does not return or by data among the code. So a rule is believed only once it
 * has led, on a real stack, to an address that follows a call. It is then kept, and handed to the kernel's walk.
 */
#include "binary/unwind/deduce.h"

#include "binary/object/instruction.h"
#include "binary/unwind/idioms.h"

enum { MAX_STEPS = 4096, MAX_SWEEP = 16384, MAX_STARTS = 24, MAX_ATTEMPTS = 4, MAX_FRAME = 1 << 30 };

#ifdef UNWIND_X86_64
enum { CALL_PUSHES = 8, SIGNAL_TRAMPOLINE_SIZE = 9 };
#else
enum { CALL_PUSHES = 0, SIGNAL_TRAMPOLINE_SIZE = 8 };
#endif

/* What `base` held at the start plus `offset`, or what was in memory there. Unknown if `base` is TRACK_OTHER. */
struct value {
	enum tracked base;
	bool is_loaded;
	int64_t offset;
};

static const struct value unknown = { .base = TRACK_OTHER };

struct path {
	uint64_t offset;
	bool has_returned; /* The instruction before was a call. */
	struct value registers[TRACK_OTHER];
	struct value saved_at[TRACK_OTHER];    /* Where the register's starting value has been stored. */
	bool is_saved[TRACK_OTHER];	       /* It has been, even if the place is unknown. */
	bool is_restored[TRACK_OTHER];	       /* It has been loaded back since. */
	struct value last_slot[TRACK_OTHER];   /* Where the register was last stored, */
	struct value last_stored[TRACK_OTHER]; /* and what it held then. */
	struct value sp_at_call;	       /* At the latest call. */
};

static bool is_address(struct value value)
{
	return value.base != TRACK_OTHER && !value.is_loaded && llabs(value.offset) < MAX_FRAME;
}

static bool is_same(struct value a, struct value b)
{
	return a.base != TRACK_OTHER && a.base == b.base && a.is_loaded == b.is_loaded && a.offset == b.offset;
}

static bool is_untouched(const struct path *path, enum tracked name)
{
	return is_same(path->registers[name], (struct value){ .base = name });
}

static void apply_effect(struct path *path, const struct effect *effect)
{
	struct value value = effect->base == TRACK_OTHER ? unknown : path->registers[effect->base];
	value = is_address(value) ? (struct value){ value.base, false, value.offset + effect->offset } : unknown;
	if (effect->kind == EFFECT_STORE) {
		if (is_address(value)) {
			path->last_slot[effect->subject] = value;
			path->last_stored[effect->subject] = path->registers[effect->subject];
		}
		if (is_untouched(path, effect->subject) && !is_address(path->saved_at[effect->subject])) {
			path->saved_at[effect->subject] = value;
			path->is_saved[effect->subject] = true;
		}
		return;
	}
	if (effect->kind == EFFECT_LOAD && is_same(value, path->last_slot[effect->subject]))
		value = path->last_stored[effect->subject];
	else if (effect->kind == EFFECT_LOAD && is_same(value, path->saved_at[effect->subject]))
		value = (struct value){ .base = effect->subject };
	else if (effect->kind == EFFECT_LOAD)
		value.is_loaded = true;
	path->registers[effect->subject] = value;
	path->is_restored[effect->subject] |= effect->kind == EFFECT_LOAD && is_untouched(path, effect->subject);
}

/* A breadth-first run through the code, which visits each instruction once. */
struct explorer {
	const struct elf_file *file;
	VEC(struct path) paths;
	size_t next;
	struct table visited;
};

static void explorer_deinit(struct explorer *explorer)
{
	vec_deinit(&explorer->paths);
	table_deinit(&explorer->visited);
}

static struct explorer explore_from(const struct elf_file *file, uint64_t offset, bool has_returned)
{
	struct explorer explorer = { .file = file };
	struct path *path = VEC_PUSH(&explorer.paths, { .offset = offset, .has_returned = has_returned });
	for (enum tracked name = 0; name < TRACK_OTHER; name++) {
		path->registers[name].base = name;
		path->saved_at[name] = path->last_slot[name] = unknown;
	}
	path->sp_at_call = has_returned ? path->registers[TRACK_SP] : unknown;
	if (has_returned)
		path->registers[TRACK_LR] = unknown;
	return explorer;
}

static bool decode_at(const struct elf_file *file, uint64_t offset, struct instruction *out)
{
	struct decoder decoder = {
		.machine = file->machine, .address = offset, .code = file->bytes, .wants_effects = true
	};
	return reader_seek(&decoder.code, offset) && decode_next(&decoder, out);
}

static bool leaves_frame(const struct instruction *instruction)
{
	return instruction->flow == FLOW_RETURN || instruction->is_tail_call;
}

/* Compilers put a breakpoint after what never returns. */
static bool runs_on(const struct instruction *instruction)
{
	bool is_breakpoint = instruction->is_padding && !instruction->is_nop;
	return !instruction_ends_flow(instruction) && !instruction->is_tail_call && !is_breakpoint;
}

static void queue_successors(struct explorer *explorer, struct path path, const struct instruction *instruction)
{
	for (unsigned i = 0; i < instruction->effect_count; i++)
		apply_effect(&path, &instruction->effects[i]);
	path.has_returned = instruction->is_call;
	if (path.has_returned)
		path.sp_at_call = path.registers[TRACK_SP];
	path.offset += instruction->size;
	if (runs_on(instruction))
		VEC_PUSH(&explorer->paths, path);
	path.offset = instruction->target;
	if (instruction->flow == FLOW_JUMP)
		VEC_PUSH(&explorer->paths, path);
}

/* Yields the state before an instruction, and whether that instruction leaves the frame. */
static bool explore_next(struct explorer *explorer, struct path *path, bool *leaves)
{
	if (explorer->next == MIN(explorer->paths.count, MAX_STEPS))
		return false;
	*path = explorer->paths.items[explorer->next++];
	*leaves = false;
	struct instruction instruction;
	bool is_new;
	table_insert(&explorer->visited, &path->offset, sizeof(path->offset), &is_new)->number++;
	if (is_new && decode_at(explorer->file, path->offset, &instruction)) {
		*leaves = leaves_frame(&instruction);
		queue_successors(explorer, *path, &instruction);
	}
	return true;
}

static struct unwind_rule cfa_rule(enum tracked base, int64_t offset)
{
	return (struct unwind_rule){
		.kind = RULE_CFA,
		.cfa_register = base == TRACK_SP ? UNWIND_SP : UNWIND_FP,
		.cfa_offset = offset,
		.flags = CALL_PUSHES ? RA_AT_CFA : 0,
		.ra_offset = CALL_PUSHES ? -CALL_PUSHES : UNWIND_RA,
	};
}

/* Says that the caller's frame pointer or link register is at this distance from the CFA. */
static void set_saved(struct unwind_rule *rule, enum tracked name, int64_t distance)
{
	rule->flags |= name == TRACK_FP ? FP_AT_CFA : RA_AT_CFA;
	*(name == TRACK_FP ? &rule->fp_offset : &rule->ra_offset) = distance;
}

/* The stack is aligned at a call. A path that seems to break this ran on past a call that does not return. */
static bool keeps_alignment(const struct path *path, struct value cfa)
{
	return !is_address(path->sp_at_call) || path->sp_at_call.base != cfa.base ||
	       (cfa.offset - path->sp_at_call.offset) % 16 == 0;
}

static bool rule_from_return(const struct path *path, struct unwind_rule *out)
{
	struct value cfa = path->registers[TRACK_SP];
	if (!is_address(cfa) || cfa.base == TRACK_LR || cfa.offset < 0)
		return false;
	cfa.offset += CALL_PUSHES;
	*out = cfa_rule(cfa.base, cfa.offset);
	for (enum tracked name = TRACK_FP; name <= (CALL_PUSHES ? TRACK_FP : TRACK_LR); name++) {
		struct value value = path->registers[name];
		if (value.is_loaded && value.base == cfa.base && llabs(value.offset) < MAX_FRAME)
			set_saved(out, name, value.offset - cfa.offset);
		else if (!is_untouched(path, name))
			return false;
	}
	return keeps_alignment(path, cfa);
}

static bool rule_from_entry(const struct path *path, struct unwind_rule *out)
{
	struct value fp = path->registers[TRACK_FP], sp = path->registers[TRACK_SP];
	bool has_frame_pointer = is_address(fp) && is_same(fp, path->saved_at[TRACK_FP]);
	struct value base = has_frame_pointer ? fp : sp;
	/* Only the first function of a thread may destroy its caller's frame pointer. */
	if (!is_untouched(path, TRACK_FP) && !path->is_saved[TRACK_FP]) {
		*out = (struct unwind_rule){ .kind = RULE_OUTERMOST };
		return true;
	}
	if (!is_address(base) || base.base != TRACK_SP || base.offset > 0)
		return false;
	*out = cfa_rule(has_frame_pointer ? TRACK_FP : TRACK_SP, CALL_PUSHES - base.offset);
	for (enum tracked name = TRACK_FP; name <= (CALL_PUSHES ? TRACK_FP : TRACK_LR); name++) {
		const struct value slot = path->saved_at[name];
		const bool has_slot = is_address(slot) && slot.base == TRACK_SP;
		const bool is_slot_live =
			has_slot && !path->is_restored[name] && slot.offset >= (is_address(sp) ? sp : base).offset;
		/* Another path to the place may have changed the register, so a slot that is still in use wins. */
		if (is_untouched(path, name) && !is_slot_live)
			continue;
		if (!has_slot)
			return false;
		set_saved(out, name, slot.offset - CALL_PUSHES);
	}
	return true;
}

/* The search for one rule. */
struct search {
	const struct deduction *question;
	uint8_t flags; /* For whichever rule is found. */
	struct unwind_rule rule;
	enum verdict verdict;
};

/* True when the search is over. */
static bool try_rule(struct search *search, struct unwind_rule rule)
{
	rule.flags |= search->flags;
	search->rule = rule;
	search->verdict = search->question->test(search->question->context, &rule);
	return search->verdict != VERDICT_WRONG;
}

static bool search_to_return(struct search *search)
{
	const struct deduction *question = search->question;
	AUTO(explorer_deinit)
	struct explorer explorer = explore_from(question->file, question->offset, question->is_return);
	struct path path;
	bool leaves;
	struct unwind_rule rule;
	while (explore_next(&explorer, &path, &leaves))
		if (leaves && rule_from_return(&path, &rule))
			return try_rule(search, rule);
	return false;
}

static bool reach_place(const struct deduction *question, uint64_t start, struct path *out)
{
	AUTO(explorer_deinit) struct explorer explorer = explore_from(question->file, start, false);
	bool leaves;
	while (explore_next(&explorer, out, &leaves))
		if (out->offset == question->offset && (out->has_returned || !question->is_return))
			return true;
	return false;
}

static int compare_offsets(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t entry_offset(const struct elf_file *file)
{
	uint64_t offset;
	return file->entry && elf_address_to_offset(file, file->entry, &offset) ? offset : 0;
}

/* The start of the last named function that can hold the code at `offset`, or 0. */
static uint64_t named_start(struct deductions *deductions, const struct elf_file *file, uint64_t offset)
{
	if (!deductions->has_starts) {
		struct elf_symbols symbols = { .file = file };
		struct elf_symbol symbol;
		uint64_t start;
		VEC_PUSH(&deductions->starts, entry_offset(file));
		while (elf_next_function(&symbols, &symbol))
			if (elf_address_to_offset(file, symbol.address, &start))
				VEC_PUSH(&deductions->starts, start);
		VEC_SORT(&deductions->starts, compare_offsets);
		deductions->has_starts = true;
	}
	size_t low = 0, high = deductions->starts.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (deductions->starts.items[middle] <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? deductions->starts.items[low - 1] : 0;
}

/* Tries each instruction from `from` on that nothing seems to fall into, the farthest first. */
static bool search_unnamed_starts(struct search *search, uint64_t from)
{
	const struct deduction *question = search->question;
	uint64_t starts[MAX_STARTS];
	size_t count = 0;
	bool is_cut_off = true;
	struct instruction instruction;
	for (uint64_t at = from; at + question->is_return <= question->offset; at += instruction.size) {
		if (!decode_at(question->file, at, &instruction))
			instruction = (struct instruction){ .size = 1, .is_halt = true };
		if (instruction.is_padding)
			continue;
		if (is_cut_off)
			starts[count++ % MAX_STARTS] = at;
		is_cut_off = instruction.is_call || !runs_on(&instruction);
	}
	struct path path;
	struct unwind_rule rule;
	/* Nothing can test a claim to be outermost, so a start that is only a guess may not make it. */
	for (size_t i = count > MAX_STARTS ? count - MAX_STARTS : 0; i < count; i++)
		if (reach_place(question, starts[i % MAX_STARTS], &path) && rule_from_entry(&path, &rule) &&
		    rule.kind != RULE_OUTERMOST && try_rule(search, rule))
			return true;
	return false;
}

static bool search_from_entry(struct deductions *deductions, struct search *search)
{
	const struct deduction *question = search->question;
	uint64_t inside = question->offset - question->is_return;
	uint64_t named = named_start(deductions, question->file, inside),
		 gap = unwind_gap_start(question->info, inside);
	struct path path;
	struct unwind_rule rule;
	if (named && reach_place(question, named, &path)) {
		if (named == entry_offset(question->file))
			return try_rule(search, (struct unwind_rule){ .kind = RULE_OUTERMOST });
		if (rule_from_entry(&path, &rule) && try_rule(search, rule))
			return true;
	}
	uint64_t nearest = inside > MAX_SWEEP ? (inside - MAX_SWEEP) / 4 * 4 : 0;
	return search_unnamed_starts(search, MAX(MAX(named, gap), nearest));
}

static bool search_trampoline(struct search *search)
{
	struct reader code = search->question->file->bytes;
	if (search->question->is_return && reader_seek(&code, search->question->offset) && code_ends_context(code))
		return try_rule(search, (struct unwind_rule){ .kind = RULE_CONTEXT_START });
	/* A thread can also be stopped at the signal trampoline's system call, or just after it. */
	for (uint64_t back = 0; back <= (search->question->is_return ? 0 : SIGNAL_TRAMPOLINE_SIZE); back++)
		if (reader_seek(&code, search->question->offset - back) && code_returns_from_signal(code))
			return try_rule(search, (struct unwind_rule){ .kind = RULE_SIGNAL });
	return false;
}

struct unwind_rule deduce_rule(struct deductions *deductions, const struct deduction *question)
{
	/* A place's number counts its failed attempts, and from MAX_ATTEMPTS on it is an index into the rules. */
	uint64_t key = question->offset << 1 | question->is_return;
	uint64_t *number = &table_insert(&deductions->places, &key, sizeof(key), NULL)->number;
	if (*number >= MAX_ATTEMPTS)
		return deductions->rules.items[*number - MAX_ATTEMPTS].rule;

	struct search search = { .question = question };
	struct reader code = question->file->bytes;
	if (!question->is_return && reader_seek(&code, question->offset) && code_follows_clone(code))
		search.flags = AFTER_CLONE;
	if (!search_trampoline(&search) && !search_to_return(&search) && !search_from_entry(deductions, &search) &&
	    !(question->expect_frame_pointer && try_rule(&search, (struct unwind_rule){ .kind = RULE_FRAME_POINTER })))
		search.rule = (struct unwind_rule){ .kind = RULE_NONE };
	if (search.verdict == VERDICT_RIGHT || (search.verdict == VERDICT_WRONG && ++*number == MAX_ATTEMPTS)) {
		*number = MAX_ATTEMPTS + deductions->rules.count;
		VEC_PUSH(&deductions->rules, { question->offset, question->is_return, search.rule });
	}
	return search.rule;
}

void deductions_deinit(struct deductions *deductions)
{
	vec_deinit(&deductions->rules);
	table_deinit(&deductions->places);
	vec_deinit(&deductions->starts);
}
