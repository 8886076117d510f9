/* /proc gives only the stack pointer and the program counter. Other registers are known once a callee has saved them.
 */
#include "trace/provider/async/parked/sleeping.h"

#include "binary/object/dwarf_location.h"
#include "binary/object/path.h"
#include "system/process/proc.h"
#include "trace/provider/user/frames.h"

#define BIT(number) ((uint64_t)1 << (number))

enum { MOST_FRAMES = 256, MOST_LEADS = 1024 };

struct loaded_module {
	struct module *module;
	uint64_t bias;
};

struct error *sleeping_open(struct process_sets *sets, pid_t pid, struct sleeping_process *out)
{
	*out = (struct sleeping_process){ .pid = pid, .sets = sets };
	return resident_open(pid, &out->memory);
}

void sleeping_close(struct sleeping_process *process)
{
	resident_close(&process->memory);
	vec_deinit(&process->modules);
}

static bool read_word(void *memory, uint64_t address, uint64_t *out)
{
	return resident_read(memory, address, out, 1) == 1;
}

static bool locate(struct sleeping_process *process, struct sleeping_frame *frame, struct cfi_function *rules)
{
	uint64_t address = plain_address(frame->state.registers.value[UNWIND_PC]) - 1;
	VEC_FOR (loaded, &process->modules) {
		frame->module = loaded->module;
		frame->call = address - loaded->bias;
		if (module_frame_row(frame->module, frame->call, rules))
			return true;
	}
	if (!process_sets_find_code(process->sets, process->pid, address, &frame->module, &frame->call) ||
	    !module_frame_row(frame->module, frame->call, rules))
		return false;
	VEC_PUSH(&process->modules, (struct loaded_module){ .module = frame->module, .bias = address - frame->call });
	return true;
}

/* From the prologue, if all that it does to the stack pointer after setting the frame pointer is known. */
static void deduce_frame_pointer(struct sleeping_frame *frame, uint64_t function)
{
	struct decoder decoder = { .machine = frame->module->elf->machine, .address = function, .wants_effects = true };
	if (!elf_bytes_at(frame->module->elf, function, &decoder.code))
		return;
	uint64_t height = 0;
	bool is_set = false;
	for (struct instruction at; decoder.address < frame->call && decode_next(&decoder, &at);) {
		if (is_set && (at.is_call || at.flow != FLOW_ONWARD))
			break;
		for (const struct effect *effect = at.effects; effect < at.effects + at.effect_count; effect++) {
			if (effect->kind != EFFECT_SET || (!is_set && effect->base != TRACK_SP))
				continue;
			if (effect->base != TRACK_SP)
				return;
			height = effect->subject == TRACK_FP ? (uint64_t)effect->offset : height - effect->offset;
			is_set |= effect->subject == TRACK_FP;
		}
	}
	frame->state.registers.value[UNWIND_FP] = frame->state.registers.value[UNWIND_SP] + height;
	frame->state.known |= is_set ? BIT(UNWIND_FP) : 0;
}

void sleeping_frames(struct sleeping_process *process, pid_t tid, struct sleeping_frames *out)
{
	struct sleeping_frame frame = {
		.state = { .known = BIT(UNWIND_SP) | BIT(UNWIND_PC), .read = read_word, .context = &process->memory }
	};
	uint64_t *registers = frame.state.registers.value;
	if (!thread_sleeps_at(process->pid, tid, &registers[UNWIND_SP], &registers[UNWIND_PC]))
		return;
	for (struct cfi_function rules; out->count < MOST_FRAMES && locate(process, &frame, &rules);) {
		if (rules.row.cfa_register == UNWIND_FP && !(frame.state.known & BIT(UNWIND_FP)))
			deduce_frame_pointer(&frame, rules.start);
		VEC_PUSH(out, frame);
		if (!full_step(&rules, &frame.state))
			return;
		uint64_t kept = BIT(UNWIND_SP) | BIT(UNWIND_FP);
		for (int i = 0; i < KEPT_REGISTERS; i++)
			kept |= BIT(KEPT_REGISTER(i));
		frame.state.known = (frame.state.known & kept) | BIT(UNWIND_PC);
	}
}

bool sleeping_value(const struct sleeping_frame *frame, struct operand operand, uint64_t *out)
{
	for (unsigned number = 0; number < UNWIND_PC; number++) {
		if (register_of_dwarf(frame->module->elf->machine, number) != operand.base ||
		    !(frame->state.known & BIT(number)))
			continue;
		*out = frame->state.registers.value[number] + operand.displacement;
		return !operand.is_memory || read_word(frame->state.context, *out, out);
	}
	return false;
}

struct lead {
	uint64_t address;
	struct path path;
};

static bool value_of(const struct sleeping_frame *frame, const struct path *start, struct term term, uint64_t *out)
{
	for (unsigned number = 0; number < X86_REGISTERS; number++) {
		struct operand operand = operand_of_register(number, sizeof(uint64_t));
		operand.displacement = (int64_t)(term.offset - start->registers[number].offset);
		if (term.root && start->registers[number].root == term.root)
			return sleeping_value(frame, operand, out);
	}
	return false;
}

/* The shortest path is the least likely to pass a call that does not return. */
bool sleeping_later_value(const struct sleeping_frame *frame, uint64_t address, uint8_t number, uint64_t *out)
{
	struct elf_file *elf = frame->module->elf;
	if (elf->machine != EM_X86_64 || number >= X86_REGISTERS)
		return false;
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(table_deinit) struct table seen = { 0 };
	AUTO_VEC VEC(struct lead) leads = { 0 };
	path_init(&VEC_PUSH(&leads, { .address = frame->call + 1 })->path, elf, &arena);
	for (size_t i = 0; i < MIN(leads.count, MOST_LEADS); i++) {
		struct lead lead = leads.items[i];
		if (lead.address == address)
			return value_of(frame, &leads.items->path, lead.path.registers[number], out);
		struct decoder decoder = { .machine = elf->machine, .address = lead.address };
		struct instruction at;
		bool is_new;
		table_insert(&seen, &lead.address, sizeof(lead.address), &is_new);
		if (!is_new || !elf_bytes_at(elf, lead.address, &decoder.code) || !decode_next(&decoder, &at))
			continue;
		path_add(&lead.path, lead.address);
		if (at.flow == FLOW_JUMP)
			VEC_PUSH(&leads, { .address = at.target, .path = lead.path });
		if (!instruction_ends_flow(&at))
			VEC_PUSH(&leads, { .address = decoder.address, .path = lead.path });
	}
	return false;
}
