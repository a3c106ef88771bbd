/* Hardware counters, which neither a guest nor every machine has: scaling and ratios. */
#include "unit.h"

#include "stat/print.h"

static void check_text(bool scales, const char *separator, const char *expected)
{
	static const struct counter_value values[] = {
		{.count = 1000, .enabled_ns = 400, .running_ns = 100},
		{.count = 6000, .enabled_ns = 400, .running_ns = 400},
		{.count = 0, .enabled_ns = 400, .running_ns = 0},
	};
	CLEANUP(event_list_deinit) struct event_list events = {0};
	CLEANUP(tally_deinit) struct tally tally = {.events = &events, .scales = scales};
	CLEANUP(out_deinit) struct out out = {0};

	assert_non_null(
		event_list_add(&events, "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES));
	assert_non_null(event_list_add(&events, "instructions", PERF_TYPE_HARDWARE,
				       PERF_COUNT_HW_INSTRUCTIONS));
	assert_non_null(event_list_add(&events, "branch-misses", PERF_TYPE_HARDWARE,
				       PERF_COUNT_HW_BRANCH_MISSES));
	for (u32 i = 0; i < ARRAY_LEN(values); i++) {
		struct counter counter = {.event = i, .tid = 1, .cpu = -1};

		assert_ok(tally_place_counter(&tally, &counter));
		tally_add(&tally, &counter, values[i]);
	}
	assert_ok(tally_close_run(&tally, (struct run_times){.elapsed_ns = 400}));
	print_totals(&out, &(struct stat_style){.separator = separator}, &tally, "'test'");
	if (!strstr(out_text(&out), expected))
		fail_msg("no \"%s\" in:\n%s", expected, out.data);
}

TEST(multiplexed_counts_are_scaled)
{
	check_text(true, ",",
		   "4000,,cycles,100,25.00,,\n"
		   "6000,,instructions,400,100.00,1.50,insn per cycle\n"
		   "<not counted>,,branch-misses,0,0.00,,\n");
	check_text(false, ",", "1000,,cycles,100,25.00,,\n");
}

TEST(text_shows_the_share_of_time_and_the_ratio)
{
	check_text(true, NULL, "  (25.00%)\n");
	check_text(true, NULL,
		   " 6000      instructions                     #    1.50  insn per cycle");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(multiplexed_counts_are_scaled),
		cmocka_unit_test(text_shows_the_share_of_time_and_the_ratio),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
