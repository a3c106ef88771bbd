#include "lang/program.h"

void program_destroy(struct program *program)
{
	if (!program)
		return;
	vec_deinit(&program->handlers);
	vec_deinit(&program->maps);
	vec_deinit(&program->actions);
	vec_deinit(&program->time_formats);
	type_set_deinit(&program->types);
	arena_deinit(&program->arena);
	free(program);
}
