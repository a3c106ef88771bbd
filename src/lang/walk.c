#include "lang/walk.h"

static struct sonde_error *walk_expr(const struct expr *expr, const struct ir_visitor *visitor)
{
	if (!expr)
		return NULL;
	if (visitor->expr)
		TRY(visitor->expr(visitor->context, expr));
	if (expr->kind == EXPR_SEQUENCE)
		TRY(ir_walk(expr->body, visitor));
	if (expr_is_load(expr))
		TRY(walk_expr(expr->container, visitor));
	for (u32 i = 0; expr->kind == EXPR_TUPLE && i < expr->type->field_count; i++)
		TRY(walk_expr(expr->items[i], visitor));
	TRY(walk_expr(expr->a, visitor));
	TRY(walk_expr(expr->b, visitor));
	return walk_expr(expr->c, visitor);
}

struct sonde_error *ir_walk(const struct statement *first, const struct ir_visitor *visitor)
{
	for (const struct statement *at = first; at; at = at->next) {
		if (visitor->statement)
			TRY(visitor->statement(visitor->context, at));
		TRY(walk_expr(at->key, visitor));
		TRY(walk_expr(at->value, visitor));
		TRY(ir_walk(at->body, visitor));
		TRY(ir_walk(at->otherwise, visitor));
	}
	return NULL;
}
