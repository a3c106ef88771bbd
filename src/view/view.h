/*
 * view: recordings and profiles as people and other tools read them.
 *
 *   report.h  perf report's tables and call graphs
 *   script.h  perf script's text, and JSON
 *   dump.h    every record, the counts of records, and the header
 *   flame*.h  flame graphs and folded stacks
 */
#pragma once

#include "view/report.h"
