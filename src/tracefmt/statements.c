/* The statements within "({ ... })". There are no loops, so evaluation always ends. */
#include "tracefmt/compiler.h"

static const char too_many_locals[] = "local variables past the limit";

static const struct node *parse_statement(struct fmt_compiler *compiler);

void bind_name(struct fmt_compiler *compiler, struct span name, const struct node *node)
{
	if (compiler->binding_count == ARRAY_LEN(compiler->bindings))
		syntax_error(compiler, too_many_locals);
	else
		compiler->bindings[compiler->binding_count++] = (struct binding){name, node};
}

const struct node *bound_node(const struct fmt_compiler *compiler, struct span name)
{
	for (u32 i = compiler->binding_count; i--;) {
		struct span bound = compiler->bindings[i].name;

		if (bound.length == name.length && !memcmp(bound.text, name.text, name.length))
			return compiler->bindings[i].node;
	}
	return NULL;
}

static const struct node *build_list(struct fmt_compiler *compiler, enum node_kind kind,
				     const struct type *type, const struct node_list *list)
{
	return build(compiler, (struct node){.kind = kind, .type = type}, list->nodes.items,
		     list->nodes.count);
}

static const struct node *build_leaf(struct fmt_compiler *compiler, enum node_kind kind)
{
	return build(compiler, (struct node){.kind = kind, .type = &type_void}, NULL, 0);
}

static const struct node *new_variable(struct fmt_compiler *compiler, const struct type *type)
{
	if (!type || !type->size)
		return build_unknown(compiler, "a variable of a kernel type");
	if (type_is_record(type) && type->size <= FMT_FRAME_SIZE - compiler->frame_size) {
		struct fmt_value place = {compiler->frame_size, compiler->frame_size + type->size,
					  SPACE_FRAME};

		compiler->frame_size = place.end;
		return build_object(compiler, type, place);
	}
	if (type_is_record(type) || compiler->local_count == FMT_MAX_LOCALS)
		return build_unknown(compiler, too_many_locals);
	return build(
		compiler,
		(struct node){.kind = NODE_LOCAL, .slot = compiler->local_count++, .type = type},
		NULL, 0);
}

static const struct node *parse_items(struct fmt_compiler *compiler, const struct type *item)
{
	CLEANUP(node_list_deinit) struct node_list items = {0};

	do {
		if (!token_is(compiler->token, "}"))
			node_list_add(compiler, &items,
				      build_cast(compiler, item, parse_assignment(compiler)));
	} while (accept_token(compiler, ","));

	const struct type *type =
		fmt_checked(compiler, type_new_array(compiler->types, item, items.nodes.count));

	return type ? build_list(compiler, NODE_LIST, type, &items)
		    : build_unknown(compiler, "memory");
}

/* array = "[" [expression] "]" "=" "{" (items | name-table) "}", after the "[" */
static const struct node *parse_array(struct fmt_compiler *compiler, const struct type *item)
{
	if (!token_is(compiler->token, "]"))
		parse_expression(compiler);
	expect_token(compiler, "]");
	expect_token(compiler, "=");
	expect_token(compiler, "{");

	bool is_wide = item && item->name && ends_with(item->name, "_u64");
	const struct node *array =
		token_is(compiler->token, "{")
			? parse_name_table(compiler,
					   is_wide ? sizeof(u64) : compiler->types->word_size)
			: parse_items(compiler, item ?: &type_void);

	expect_token(compiler, "}");
	return array;
}

/* declaration = base-type declarator ("," declarator)* ";"
 * declarator = "*"* name [array | "=" assignment] */
static void parse_declaration(struct fmt_compiler *compiler, struct node_list *statements)
{
	const struct type *base = parse_base_type(compiler);

	do {
		const struct type *type = parse_stars(compiler, base);
		const struct fmt_token *name = compiler->token;

		if (name->kind != TOKEN_NAME)
			break;
		compiler->token++;
		if (accept_token(compiler, "[")) {
			bind_name(compiler, name->text, parse_array(compiler, type));
			continue;
		}

		const struct node *variable = new_variable(compiler, type);

		if (accept_token(compiler, "="))
			node_list_add(
				compiler, statements,
				build_assignment(compiler, variable, parse_assignment(compiler)));
		bind_name(compiler, name->text, variable);
	} while (accept_token(compiler, ","));
	expect_token(compiler, ";");
}

/* Up to and with the "}". Labels belong to a switch on `subject`, if there is one. */
static void parse_statements(struct fmt_compiler *compiler, const struct node *subject,
			     struct node_list *statements)
{
	u32 outer_bindings = compiler->binding_count;

	while (compiler->token->kind != TOKEN_END && !token_is(compiler->token, "}")) {
		if (subject && accept_token(compiler, "case")) {
			node_list_add(compiler, statements,
				      BUILD(compiler,
					    ((struct node){.kind = NODE_CASE, .type = &type_void}),
					    build_cast(compiler, subject->type,
						       parse_assignment(compiler))));
			expect_token(compiler, ":");
		} else if (subject && accept_token(compiler, "default")) {
			node_list_add(compiler, statements, build_leaf(compiler, NODE_DEFAULT));
			expect_token(compiler, ":");
		} else if (is_at_type(compiler, compiler->token)) {
			parse_declaration(compiler, statements);
		} else {
			node_list_add(compiler, statements, parse_statement(compiler));
		}
	}
	expect_token(compiler, "}");
	compiler->binding_count = outer_bindings;
}

const struct node *parse_block(struct fmt_compiler *compiler)
{
	CLEANUP(node_list_deinit) struct node_list statements = {0};

	parse_statements(compiler, NULL, &statements);
	if (statements.nodes.count == 1)
		return statements.nodes.items[0];
	return build_list(compiler, NODE_BLOCK,
			  statements.nodes.count ? vec_last(&statements.nodes)->type : &type_void,
			  &statements);
}

static const struct node *parse_condition(struct fmt_compiler *compiler)
{
	expect_token(compiler, "(");

	const struct node *condition = build_promoted(compiler, parse_expression(compiler));

	expect_token(compiler, ")");
	return condition;
}

static const struct node *parse_if(struct fmt_compiler *compiler)
{
	const struct node *condition = parse_condition(compiler), *then = parse_statement(compiler);
	const struct node *otherwise = accept_token(compiler, "else")
					       ? parse_statement(compiler)
					       : build_leaf(compiler, NODE_BLOCK);

	return BUILD(compiler, ((struct node){.kind = NODE_CHOICE, .type = &type_void}), condition,
		     then, otherwise);
}

static const struct node *parse_switch(struct fmt_compiler *compiler)
{
	CLEANUP(node_list_deinit) struct node_list parts = {0};
	const struct node *subject = parse_condition(compiler);

	node_list_add(compiler, &parts, subject);
	expect_token(compiler, "{");
	parse_statements(compiler, subject, &parts);
	/* Without one of its labels, a switch would take the wrong way. */
	vec_foreach(part, &parts.nodes) {
		if ((*part)->kind == NODE_UNKNOWN)
			return *part;
	}
	return build_list(compiler, NODE_SWITCH, &type_void, &parts);
}

static const struct node *parse_simple_statement(struct fmt_compiler *compiler)
{
	const struct node *node;

	if (token_is(compiler->token, ";"))
		node = build_leaf(compiler, NODE_BLOCK);
	else if (accept_token(compiler, "break"))
		node = build_leaf(compiler, NODE_BREAK);
	else if ((node = parse_expression(compiler))->type->kind != TYPE_VOID)
		node = build_value(compiler, node);
	expect_token(compiler, ";");
	return node;
}

/* statement = "{" block | "if" ... | "switch" ... | ["break" | expression] ";" */
static const struct node *parse_statement(struct fmt_compiler *compiler)
{
	if (!descend(compiler))
		return build_unknown(compiler, compiler->syntax_error);

	const struct node *node = accept_token(compiler, "{")	 ? parse_block(compiler)
				  : accept_token(compiler, "if") ? parse_if(compiler)
				  : accept_token(compiler, "switch")
					  ? parse_switch(compiler)
					  : parse_simple_statement(compiler);

	compiler->depth--;
	return node;
}
