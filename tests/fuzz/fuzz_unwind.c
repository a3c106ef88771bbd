/* Call frame information, and a walk by its rules. The input is the section and the stack both. */
#include "fuzz.h"
#include "unwind/unwind.h"

enum {
	MAX_STEPS = 64,
	SECTION_ADDRESS = 0x2000,
	STACK_ADDRESS = 0x7000,
	CODE_SIZE = 0x4000
};

static void walk_by(struct cfi_table *table, struct stack_walk walk, u64 address)
{
	CLEANUP(arena_deinit) struct arena arena = {0};

	for (int step = 0; step < MAX_STEPS; step++, address = walk_ip(&walk) % CODE_SIZE) {
		struct unwind_rule rule = {.kind = RULE_FRAME_POINTER};
		struct cfi_row row;
		u64 sp = walk_sp(&walk);
		bool was_interrupted = !walk.is_return_address;

		if (cfi_find_row(table, address, &row))
			sonde_error_free(unwind_rule_from_row(walk.arch, &row, &arena, &rule));
		if (walk_step(&walk, &rule) != WALK_GOES_ON)
			return;
		/* A walk must end: only a signal frame may go anywhere but up. */
		if (walk.is_return_address &&
		    (walk_sp(&walk) < sp || (walk_sp(&walk) == sp && !was_interrupted)))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const enum arch arches[] = {ARCH_X86_64, ARCH_I386, ARCH_ARM64};
	struct cursor input = cursor_over(data, size, false);
	u8 choices = cursor_u8(&input), header_size = cursor_u8(&input);
	const u8 *header = cursor_take(&input, header_size);
	struct bytes rest = {input.at, cursor_left(&input)};
	struct stack_walk walk = {
		.arch = unwind_arch_find(arches[choices / 4 % ARRAY_LEN(arches)], false),
		.stack = {rest, STACK_ADDRESS, choices & 1},
	};
	CLEANUP(cfi_table_deinit)
	struct cfi_table table = {
		.frames = {rest, SECTION_ADDRESS},
		.header = {{header, header ? header_size : 0}, SECTION_ADDRESS - header_size},
		.is_debug_frame = choices & 2,
		.swap = choices & 1,
		.word_size = walk.arch->word_size,
	};
	struct cfi_row row;

	for (unsigned number = 0; number < UNWIND_REGISTERS; number++)
		register_set(&walk.registers, number,
			     STACK_ADDRESS + (number == walk.arch->sp ? 0 : 8 * number));
	if (cfi_find_row(&table, 0, &row) || table.search_table.size)
		for (u64 address = 0; address < CODE_SIZE; address += CODE_SIZE / 64 + 1)
			walk_by(&table, walk, address);
	for (size_t i = 0; i < MIN(table.ranges.count, (size_t)32); i++)
		for (u64 into = 0; into < 64; into += 7)
			walk_by(&table, walk, table.ranges.items[i].start + into);
	return 0;
}
