/*
 * Merges chains of steps into a tree, as far as its branches weigh enough. Light branches are never
 * built, so the cost follows what is shown. A branch runs until some chain ends or leaves it.
 */
#pragma once

#include "profile/profile.h"

struct chain {
	const u32 *steps;
	u32 length;
	struct weight weight;
};

struct call_branch {
	const u32 *path; /* from the root; this branch is the steps in [start, end) */
	u32 start, end;
	struct weight total, own; /* `own` is of the chains that end here */
	u32 first_child, child_count;
	u32 first_chain, chain_count;
};

struct call_tree_rules {
	u32 step_count; /* every step is below this */
	u64 least_period;
	double least_share; /* of what the parent passes on to its children */
	/* Orders siblings of equal weight. */
	int (*compare_steps)(void *context, u32 a, u32 b);
	void *context;
};

/* The chains of one branch that go on with the same step. */
struct step_group {
	u32 step, chain_count, next_slot;
	bool is_kept;
	struct weight weight;
};

/* Reusing one for many trees reuses its memory. */
struct call_tree {
	VEC(struct chain) chains; /* fill this in; building reorders it */
	VEC(struct call_branch)
	branches; /* the first is the root, with no steps; siblings heaviest first */

	VEC(struct chain) spare_chains;
	VEC(u32) group_of_step;
	VEC(struct step_group) groups;
};

MUST_USE struct sonde_error *call_tree_build(struct call_tree *tree,
					     const struct call_tree_rules *rules);

/* The same a branch at a time: the root alone, then once for a branch its children and `own`. */
MUST_USE struct sonde_error *call_tree_plant(struct call_tree *tree,
					     const struct call_tree_rules *rules);
MUST_USE struct sonde_error *call_tree_grow(struct call_tree *tree, size_t index,
					    const struct call_tree_rules *rules);
void call_tree_deinit(struct call_tree *tree);
