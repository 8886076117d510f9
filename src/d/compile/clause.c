/* The shape of a clause: its guard, predicate, statements, record and fault path. */
#include "d/compile/lower.h"

/* An enabled probe id and a timestamp. */
enum { NOMINAL_HEADER_SIZE = 12 };

static void measure(const struct statement_list *statements, uint64_t *size, uint64_t *nominal_size)
{
	VEC_FOR (entry, statements) {
		const struct statement *statement = *entry;
		if (statement->kind == STATEMENT_ACTION) {
			measure_action(&statement->action, size, nominal_size);
		} else if (statement->kind == STATEMENT_IF) {
			measure(&statement->branch.then, size, nominal_size);
			measure(&statement->branch.otherwise, size, nominal_size);
		}
	}
}

static void lower_statements(struct lowerer *lowerer, const struct statement_list *statements);

/* Both arms may add to the record, so they leave its end in a variable. */
static void lower_if(struct lowerer *lowerer, const struct statement *statement)
{
	struct ir_function *ir = lowerer->ir;
	bool records = lowerer->clause->record_size > 0;
	struct reference before = lowerer->record.next;
	struct ir_value after = ir_variable(ir);
	ir_label otherwise = ir_new_label(ir);
	ir_label done = ir_new_label(ir);

	lower_branch(lowerer, statement->branch.condition, false, otherwise);
	lower_statements(lowerer, &statement->branch.then);
	if (records)
		ir_assign(ir, after, offset_of(lowerer, lowerer->record.next));
	ir_jump(ir, done);

	ir_place(ir, otherwise);
	lowerer->record.next = before;
	lower_statements(lowerer, &statement->branch.otherwise);
	if (records)
		ir_assign(ir, after, offset_of(lowerer, lowerer->record.next));
	ir_place(ir, done);
	lowerer->record.next = (struct reference){ SPACE_MEMORY, after };

	/* DTrace makes a clause of its own of what follows an `if`, so an exit() inside keeps that from running. */
	if (lowerer->exits) {
		ir_assign(ir, lowerer->cut_record, after);
		struct ir_value exited = ir_call(ir, "skip_clauses_if_exited", IR_ARGUMENTS(firing_offset(lowerer)));
		ir_branch(ir, IR_NE, exited, ir_constant(0), lowerer->cut_short);
	}
}

static void lower_statements(struct lowerer *lowerer, const struct statement_list *statements)
{
	VEC_FOR (entry, statements) {
		const struct statement *statement = *entry;
		/* The clause will be refused, even if some of these turn out to be dead. */
		if (lowerer->ir->instructions.count > 2 * MOST_INSTRUCTIONS)
			return;
		uint64_t top = lowerer->temporaries_top;
		lowerer->action_number++;
		switch (statement->kind) {
		case STATEMENT_EXPRESSION:
			lower_expression(lowerer, statement->expression);
			break;
		case STATEMENT_ACTION:
			lower_action(lowerer, statement);
			break;
		case STATEMENT_AGGREGATE:
			lower_aggregation(lowerer, &statement->update);
			break;
		case STATEMENT_IF:
			lower_if(lowerer, statement);
			break;
		}
		release_temporaries(lowerer, top);
	}
}

static void send_record(struct lowerer *lowerer, bool even_if_empty)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value size = packer_size(lowerer, &lowerer->record);
	if (!even_if_empty)
		ir_branch(ir, IR_EQ, size, ir_constant(sizeof(struct record_header)), lowerer->end);
	ir_call(ir, lowerer->speculates ? "speculation_append" : "record_send",
		IR_ARGUMENTS(firing_offset(lowerer), offset_of(lowerer, lowerer->record.start), size));
	/* It is the consumer that finds a buffer full, and ends tracing. */
	if (lowerer->wakes_consumer || lowerer->options->bufpolicy == BUFFER_FILL)
		ir_call(ir, "wake_consumer", IR_ARGUMENTS(ir_constant(false)));
}

static void lower_body(struct lowerer *lowerer, const struct clause *clause)
{
	uint64_t size = sizeof(struct record_header);
	uint64_t nominal_size = NOMINAL_HEADER_SIZE;
	measure(&clause->statements, &size, &nominal_size);
	bool records = clause->takes_default_action || size > sizeof(struct record_header);
	lowerer->clause->nominal_size = MIN(nominal_size, UINT32_MAX);
	if (records) {
		lowerer->clause->record_size = MIN(size, UINT32_MAX);
		lowerer->record = packer_new(lowerer, sizeof(struct record_header), size);
	}
	lowerer->cut_short = ir_new_label(lowerer->ir);
	lowerer->cut_record = ir_variable(lowerer->ir);
	lower_statements(lowerer, &clause->statements);
	if (lowerer->exits) {
		ir_assign(lowerer->ir, lowerer->cut_record, offset_of(lowerer, lowerer->record.next));
		ir_place(lowerer->ir, lowerer->cut_short);
		lowerer->record.next = (struct reference){ SPACE_MEMORY, lowerer->cut_record };
	}
	if (records)
		send_record(lowerer, clause->takes_default_action);
}

static bool is_field_access(const struct ir_instruction *instruction, enum ir_opcode opcode, int32_t field)
{
	return instruction->opcode == opcode && instruction->operands[0].reg == IR_FRAME_REGISTER &&
	       instruction->offset == field;
}

/* Each clause sets these fields afresh. The runtime can read them only if it is given the firing's offset. */
static void drop_unread_fields(struct lowerer *lowerer)
{
	struct ir_function *ir = lowerer->ir;
	bool is_read = false;
	VEC_FOR (instruction, &ir->instructions)
		is_read |= is_field_access(instruction, IR_LOAD, FIRING(offset)) ||
			   is_field_access(instruction, IR_LOAD, FIRING(epid)) ||
			   is_field_access(instruction, IR_LOAD, FIRING(timestamp));

	size_t kept = 0;
	VEC_FOR (instruction, &ir->instructions) {
		bool is_dead = (!lowerer->speculates && is_field_access(instruction, IR_STORE, FIRING(speculation))) ||
			       (!is_read && (is_field_access(instruction, IR_STORE, FIRING(epid)) ||
					     is_field_access(instruction, IR_STORE, FIRING(timestamp))));
		if (!is_dead)
			ir->instructions.items[kept++] = *instruction;
	}
	ir->instructions.count = kept;
}

void lower_clause(struct lowerer *lowerer, const struct clause *clause)
{
	struct ir_function *ir = lowerer->ir;
	lowerer->bad_address = ir_new_label(ir);
	lowerer->fault = ir_new_label(ir);
	lowerer->end = ir_new_label(ir);

	struct ir_value epid = ir_input(ir);
	ir_branch(ir, IR_EQ, epid, ir_constant(0), lowerer->end);
	ir_store(ir, IR_FRAME, FIRING(epid), 4, epid);
	ir_store(ir, IR_FRAME, FIRING(timestamp), 8, ir_constant(0));
	ir_store(ir, IR_FRAME, FIRING(speculation), 8, ir_constant(0));
	if (clause->predicate) {
		find_process_filter(clause->predicate, lowerer->clause);
		lower_branch(lowerer, clause->predicate, false, lowerer->end);
	}
	lower_body(lowerer, clause);
	ir_jump(ir, lowerer->end);

	/* A fault abandons the record. assemble.c decides what clause_fault is. */
	ir_place(ir, lowerer->bad_address);
	ir_store(ir, IR_FRAME, FIRING(fault.kind), 4, ir_constant(FAULT_BADADDR));
	ir_place(ir, lowerer->fault);
	ir_call(ir, "clause_fault", IR_ARGUMENTS(firing_offset(lowerer), ir_context(ir)));

	ir_place(ir, lowerer->end);
	if (lowerer->exits)
		ir_call(ir, "skip_clauses_if_exited", IR_ARGUMENTS(firing_offset(lowerer)));
	drop_unread_fields(lowerer);
}
