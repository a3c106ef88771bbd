/*
 * view: recordings and profiles as people and other tools read them.
 *
 *   report.h  perf report's tables and call graphs
 *   annotate.h a function's source lines and instructions, with their samples
 *   diff.h    recordings compared
 *   script.h  perf script's text, and JSON
 *   dump.h    every record, the counts of records, and the header
 *   flame*.h  flame graphs and folded stacks
 *   pprof.h   the format of Go's pprof
 *   chrome.h  a timeline for Perfetto
 *   archive.h a recording packed with its files, by tar.h
 */
#pragma once

#include "view/report.h"
