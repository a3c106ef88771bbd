/* Built-in values, registers, arguments and stacks. */
#include <errno.h>

#include "bpf/lower.h"
#include "bpf/registers.h"

#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL

enum {
	HASH_SHIFT = 29,
	RAW_TRACEPOINT_MAX_ARGUMENTS = 12,
};

static struct operand call_plain(struct lowering *lo, enum bpf_func_id helper)
{
	return op_call(lo->code, helper, {0});
}

static struct operand half_of(struct lowering *lo, struct operand pair, bool is_lower)
{
	return is_lower ? op_extend(lo->code, sizeof(u32), false, pair)
			: op_alu(lo->code, BPF_RSH, pair, imm(32));
}

static struct operand current_id(struct lowering *lo, bool of_thread)
{
	const struct bpf_target *target = lo->target;

	if (!target->pid_namespace_inode)
		return half_of(lo, call_plain(lo, BPF_FUNC_get_current_pid_tgid), of_thread);

	struct operand ids = reserve_stack(lo, sizeof(struct bpf_pidns_info));

	op_call(lo->code, BPF_FUNC_get_ns_current_pid_tgid, imm(target->pid_namespace_device),
		imm(target->pid_namespace_inode), ids, imm(sizeof(struct bpf_pidns_info)));
	return op_load(lo->code, sizeof(u32),
		       offset_by(ids, of_thread ? offsetof(struct bpf_pidns_info, pid)
						: offsetof(struct bpf_pidns_info, tgid)));
}

static struct operand load_register(struct lowering *lo, unsigned position)
{
	return op_load(lo->code, machine_word(lo),
		       offset_by(lo->function->context, position * machine_word(lo)));
}

static const struct calling_convention *find_convention(struct lowering *lo,
							const struct expr *expr)
{
	const struct calling_convention *convention =
		calling_convention(lo->program->arch, runs_in_user_code(lo->handler));

	if (!convention)
		lowering_fail(lo, expr->range,
			      "this architecture's calling convention is not known");
	return convention;
}

struct operand lower_register(struct lowering *lo, const struct expr *expr)
{
	int position = find_register(lo->program->arch, expr->data);

	if (position >= 0)
		return load_register(lo, position);
	lowering_fail(lo, expr->range, "%s has no register '%s'", arch_name(lo->program->arch),
		      expr->data);
	return imm(0);
}

static struct operand lower_slot(struct lowering *lo, const struct expr *expr)
{
	struct operand address = offset_by(lo->function->context, expr->value * WORD);

	/*
	 * A direct load would give a typed pointer, on which the verifier allows little
	 * arithmetic.
	 */
	if (lo->handler->kind != PROBE_RAW_TRACEPOINT)
		return read_word(lo, expr->range, SPACE_KERNEL, address, WORD);
	if (expr->value >= RAW_TRACEPOINT_MAX_ARGUMENTS)
		lowering_fail(lo, expr->range, "a raw tracepoint has at most %d arguments",
			      RAW_TRACEPOINT_MAX_ARGUMENTS);
	return op_load(lo->code, WORD, address);
}

struct operand lower_argument(struct lowering *lo, const struct expr *expr)
{
	if (lo->handler->kind != PROBE_KPROBE && lo->handler->kind != PROBE_UPROBE)
		return lower_slot(lo, expr);

	const struct calling_convention *convention = find_convention(lo, expr);
	u64 number = expr->value;

	if (!convention)
		return imm(0);
	if (expr->kind == EXPR_ARGUMENT) {
		if (number < convention->argument_count)
			return load_register(lo, convention->arguments[number]);
		number -= convention->argument_count;
	}
	return read_word(lo, expr->range,
			 runs_in_user_code(lo->handler) ? SPACE_USER : SPACE_KERNEL,
			 offset_by(load_register(lo, convention->stack_pointer),
				   convention->stack_offset + number * machine_word(lo)),
			 machine_word(lo));
}

static struct operand lower_return_value(struct lowering *lo, const struct expr *expr)
{
	const struct calling_convention *convention = find_convention(lo, expr);
	struct operand value = convention ? load_register(lo, convention->result) : imm(0);

	return expr->type->is_signed ? op_extend(lo->code, expr->type->width, true, value) : value;
}

struct operand lower_builtin_word(struct lowering *lo, const struct expr *expr)
{
	struct operand now;

	switch (expr->builtin) {
	case BUILTIN_PID:
	case BUILTIN_TID:
		return current_id(lo, expr->builtin == BUILTIN_TID);
	case BUILTIN_UID:
	case BUILTIN_GID:
		return half_of(lo, call_plain(lo, BPF_FUNC_get_current_uid_gid),
			       expr->builtin == BUILTIN_UID);
	case BUILTIN_CPU:
		return call_plain(lo, BPF_FUNC_get_smp_processor_id);
	case BUILTIN_NUMA_NODE:
		return call_plain(lo, BPF_FUNC_get_numa_node_id);
	case BUILTIN_BOOT_TIME:
		return call_plain(lo, lo->target->has_boot_clock ? BPF_FUNC_ktime_get_boot_ns
								 : BPF_FUNC_ktime_get_ns);
	case BUILTIN_MONOTONIC_TIME:
		return call_plain(lo, BPF_FUNC_ktime_get_ns);
	case BUILTIN_TAI_TIME:
		return call_plain(lo, BPF_FUNC_ktime_get_tai_ns);
	case BUILTIN_ELAPSED:
		now = call_plain(lo, BPF_FUNC_ktime_get_ns);
		return op_alu(lo->code, BPF_SUB, now,
			      op_load(lo->code, WORD, STATE_FIELD(start_time)));
	case BUILTIN_JIFFIES:
		return call_plain(lo, BPF_FUNC_jiffies64);
	case BUILTIN_RANDOM:
		return call_plain(lo, BPF_FUNC_get_prandom_u32);
	case BUILTIN_CGROUP:
		return call_plain(lo, BPF_FUNC_get_current_cgroup_id);
	case BUILTIN_TASK:
		/* A 32-bit kernel extends the pointer's sign. */
		return op_extend(lo->code, machine_word(lo), false,
				 call_plain(lo, BPF_FUNC_get_current_task));
	case BUILTIN_COMMAND_PID:
		return op_load(lo->code, WORD, STATE_FIELD(command_pid));
	default:
		return lower_return_value(lo, expr);
	}
}

/* Picks from a table of the sites' names by the attachment's cookie. */
static void copy_site_text(struct lowering *lo, const struct expr *expr, struct operand to)
{
	const struct handler *handler = lo->handler;
	struct routine *code = lo->code;
	u32 size = expr->type->size;
	AUTO_FREE char *table = calloc(handler->site_count, size);

	if (!lowering_allocated(lo, table))
		return;
	for (u32 i = 0; i < handler->site_count; i++) {
		const struct site *site = &handler->sites[i];
		const char *text = expr->builtin == BUILTIN_SITE_NAME ? site->name : site->function;

		memcpy(table + (size_t)i * size, text, strlen(text) + 1);
	}

	struct operand cookie = op_call(code, BPF_FUNC_get_attach_cookie, lo->function->context);
	struct operand offset =
		op_alu(code, BPF_MUL, op_clamp(code, cookie, handler->site_count - 1), imm(size));

	copy_bytes(lo, to,
		   op_alu(code, BPF_ADD, constant_bytes(lo, table, handler->site_count * size),
			  offset),
		   size);
	lo->needs_cookie = true;
}

void lower_builtin_into(struct lowering *lo, const struct expr *expr, struct operand to)
{
	if (expr->builtin != BUILTIN_COMM)
		return copy_site_text(lo, expr, to);
	/* Some kernels do not pad the name. */
	fill_zeros(lo, to, expr->type->size);
	op_call(lo->code, BPF_FUNC_get_current_comm, to, imm(expr->type->size));
}

static struct operand hash_frames(struct lowering *lo, struct operand seed, struct operand frames,
				  u32 most)
{
	struct routine *code = lo->code;
	struct operand hash = op_alu(code, BPF_MUL, offset_by(seed, 1), imm(HASH_MULTIPLIER));
	struct operand next = op_copy(code, frames), left = op_copy(code, imm(most));
	struct label top = op_new_label(code), done = op_new_label(code);

	op_label(code, top);

	struct operand frame = op_load(code, WORD, next);

	/* The helper fills what it does not use with zeros. */
	op_leave_if(code, BPF_JEQ, frame, imm(0), done);
	op_update(code, BPF_XOR, hash, frame);
	op_update(code, BPF_MUL, hash, imm(HASH_MULTIPLIER));
	op_update(code, BPF_XOR, hash, op_alu(code, BPF_RSH, hash, imm(HASH_SHIFT)));
	op_update(code, BPF_ADD, next, imm(WORD));
	op_update(code, BPF_SUB, left, imm(1));
	op_branch(code, BPF_JNE, left, imm(0), top);
	op_label(code, done);
	return op_alu(code, BPF_OR, hash, imm(1));
}

/*
 * The kernel's own stack map gives one slot to each 32-bit hash and drops a stack whose slot is
 * taken, so stacks are kept in an ordinary hash map under a 64-bit hash.
 */
struct operand lower_stack(struct lowering *lo, const struct expr *expr)
{
	struct routine *code = lo->code;
	bool is_user = expr->type->kind == VALUE_USER_STACK;
	struct operand trace = reserve_scratch(lo, sizeof(struct stack_trace));
	struct operand frames = offset_by(trace, offsetof(struct stack_trace, frames));
	struct operand key = reserve_stack(lo, WORD), stacks = image_map(IMAGE_MAP_STACKS);
	struct label lost = op_new_label(code), none = op_new_label(code),
		     done = op_new_label(code);
	struct operand size = op_call(code, BPF_FUNC_get_stack, lo->function->context, frames,
				      imm(expr->value * WORD), imm(is_user ? BPF_F_USER_STACK : 0));

	lo->translator->keeps_stacks = true;
	op_branch(code, BPF_JEQ, size, imm(0), none);
	/* That is also how some kernels say that a kernel thread has no user stack. */
	op_branch(code, BPF_JEQ, size, imm(is_user ? -EFAULT : 0), none);
	op_branch(code, BPF_JSLT, size, imm(0), lost);
	op_store(code, WORD, offset_by(trace, offsetof(struct stack_trace, count)),
		 op_alu(code, BPF_DIV, size, imm(WORD)));

	struct operand pid = is_user ? current_id(lo, false) : imm(0);

	op_store(code, WORD, offset_by(trace, offsetof(struct stack_trace, pid)), pid);
	op_store(code, WORD, key, hash_frames(lo, pid, frames, expr->value));
	op_branch(code, BPF_JNE, op_call(code, BPF_FUNC_map_lookup_elem, stacks, key), imm(0),
		  done);
	op_store(code, WORD, offset_by(trace, offsetof(struct stack_trace, time)),
		 call_plain(lo, BPF_FUNC_ktime_get_ns));

	struct operand status = status_of(
		lo, op_call(code, BPF_FUNC_map_update_elem, stacks, key, trace, imm(BPF_NOEXIST)));

	op_branch(code, BPF_JEQ, status, imm(0), done);
	op_branch(code, BPF_JEQ, status, imm(-EEXIST), done);
	op_label(code, lost);
	count_fault(lo, expr->range,
		    "the stack could not be read or kept, so it was left empty; if there are many "
		    "different ones, raise max_map_keys");
	op_label(code, none);
	op_store(code, WORD, key, imm(0));
	op_label(code, done);
	return after_merge(lo, op_load(code, WORD, key));
}
