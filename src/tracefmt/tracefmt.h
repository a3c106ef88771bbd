/*
 * tracefmt: tracepoint records of any kernel, read by the format files that describe them.
 *
 *   format.h  a format file: where each field is, and how to read it from a record
 */
#pragma once

#include "tracefmt/format.h"
